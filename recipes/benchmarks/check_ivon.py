"""Take the same steps with our IVON and with ivon-opt, and print how far they differ.

Usage: python -m recipes.benchmarks.check_ivon

ivon-opt is GPL, so no test imports this. `make .venv/peers` installs it.
"""

import torch
from ivon import IVON
from torch import Tensor

from vinn_cli.backends.base import Batch, Pass
from vinn_cli.backends.reference.optimizers import Ivon
from vinn_cli.backends.reference.update import Objective, Update
from vinn_cli.config.optimizer import IvonConfig
from vinn_cli.variational import GaussPrior, Noise
from vinn_cli.variational.posteriors import GaussPosterior

SIZE, ESS, RATE, BETA2, VARIANCE, SIGMA, STEPS = 50, 200, 0.02, 0.999, 0.5, 0.1, 500


class Quartic:
    def loss(self, weights: Tensor) -> Tensor:
        return ((weights - torch.linspace(-1, 1, SIZE)) ** 4).sum()

    def loss_and_gradient(self, weights: Tensor, batch: Batch) -> Pass:
        return Pass(self.loss(weights), torch.func.grad(self.loss)(weights), [])


def main() -> None:
    start, problem, delta = torch.zeros(SIZE), Quartic(), 1 / (ESS * VARIANCE)
    posterior = GaussPosterior(start, GaussPrior(0, VARIANCE), init_sigma=SIGMA)
    settings = IvonConfig(name="ivon", lr=RATE, momentum=0.9, curvature_rate=1 - BETA2)
    update = Update(Objective(problem, posterior, ESS, 1), Ivon(posterior, settings, None, SIGMA))
    update.begin(Noise(), 1)
    mean = start.clone().requires_grad_()
    theirs = IVON([mean], RATE, ESS, 1 / (ESS * SIGMA**2) - delta, 0.9, BETA2, weight_decay=delta)
    for step in range(STEPS):
        torch.manual_seed(step)
        update(Batch([start.numpy()], [start.numpy()]))
        torch.manual_seed(step)
        with theirs.sampled_params(train=True):
            theirs.zero_grad()
            problem.loss(mean).backward()
        theirs.step()
    sigma = (ESS * (theirs.param_groups[0]["hess"] + delta)).rsqrt()
    gaps = (
        (posterior.mean - mean).abs().max().item(),
        (posterior.sigma() / sigma - 1).abs().max().item(),
    )
    print(
        f"After {STEPS} steps, means differ by {gaps[0]:.1e} and sigmas by a share of {gaps[1]:.1e}"
    )
    raise SystemExit(max(gaps) > 1e-3)


if __name__ == "__main__":
    main()
