import numpy as np
import pytest
import torch

from vinn_cli.backends.base import Batch
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.backends.reference.optimizers import Adam, Ivon, Sgd
from vinn_cli.backends.reference.update import Objective, Update
from vinn_cli.config.optimizer import AdamConfig, IvonConfig, SgdConfig
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.pairing import PRIORS, build_posterior

NETWORK = SequenceNetwork("lstm", 3, 4, 5, 1, True)
RANDOM = np.random.default_rng(0)
DATA = Batch(
    [RANDOM.standard_normal((n, 3), np.float32) for n in (9, 4, 7, 12, 5, 6)],
    [RANDOM.integers(1, 4, 2) for _ in range(6)],
)
ADAM = AdamConfig(name="adam", lr=0.01, sigma_lr=0.03, sigma_space="log")
SGD = SgdConfig(name="sgd", lr=0.01, sigma_lr=0.03, sigma_space="linear", momentum=0.9)
PAIRINGS = [
    *((q, p, {}) for q in ("delta", "gauss") for p in ("uniform", "gauss", "laplace")),
    ("gauss", "gauss", {"estimator": "fisher"}),
    ("gauss", "gauss", {"sigma": 0.075}),
    ("spike_slab", "spike_slab", {}),
    ("dropout", "gauss", {}),
]


def seeded(seed=0):
    return Noise(torch.Generator().manual_seed(seed))


def posterior_of(name, prior, **options):
    weights = 0.3 * torch.randn(NETWORK.layout.size, generator=seeded().generator)
    posterior = build_posterior(name, weights, NETWORK.layout, PRIORS[prior](), **options)
    posterior.refit_prior()
    return posterior


def gradients_of(objective, batch, noise):
    return objective.gradients(batch, noise, objective.complexity_share(len(batch.labels)))


def part(start, size):
    return Batch(*(column[start : start + size] for column in DATA))


@pytest.mark.parametrize(("name", "prior", "options"), PAIRINGS)
def test_an_epoch_sums_to_one_objective_at_any_batch_size(name, prior, options):
    objective = Objective(ReferenceEngine(NETWORK), posterior_of(name, prior, **options), 6, 0.7, 1)

    def epoch(size):
        with torch.no_grad():
            steps = [gradients_of(objective, part(i, size), seeded()) for i in range(0, 6, size)]
        return sum(seen[0] for seen, _ in steps), sum(torch.cat(grads) for _, grads in steps)

    for size in (1, 4):
        torch.testing.assert_close(epoch(size), epoch(6), rtol=1e-4, atol=1e-4)


def test_a_batch_carries_its_share_of_the_weighted_complexity():
    posterior, engine = posterior_of("delta", "gauss"), ReferenceEngine(NETWORK)
    _, (gradient,) = gradients_of(Objective(engine, posterior, 6, 0.5, 1), part(0, 2), seeded())
    weights = posterior.mean.detach().requires_grad_()
    prior = torch.distributions.Normal(posterior.prior.mean, posterior.prior.var.sqrt())
    (pull,) = torch.autograd.grad(-prior.log_prob(weights).sum(), weights)
    expected = engine.loss_and_gradient(weights, part(0, 2))[1] + 0.5 * 2 / 6 * pull
    torch.testing.assert_close(gradient, expected)


def test_fisher_sums_the_square_of_each_utterances_own_gradient():
    posterior = posterior_of("gauss", "gauss", estimator="fisher", log_space=False)
    engine = ReferenceEngine(NETWORK)
    _, (_, by_sigma) = gradients_of(Objective(engine, posterior, 6, 0.0, 1), DATA, seeded())
    weights = posterior.draw(seeded())
    squares = sum(engine.loss_and_gradient(weights, part(i, 1))[1] ** 2 for i in range(6))
    by_variance = by_sigma / (2 * posterior.sigma())
    torch.testing.assert_close(by_variance, squares / 2)


def test_several_draws_are_averaged():
    posterior, engine, generator = (
        posterior_of("gauss", "gauss"),
        ReferenceEngine(NETWORK),
        seeded(),
    )
    singles = [
        gradients_of(Objective(engine, posterior, 6, 1.0, 1), DATA, generator) for _ in range(3)
    ]
    (loss, _), gradients = gradients_of(Objective(engine, posterior, 6, 1.0, 3), DATA, seeded())
    assert singles[0][0][0] != singles[1][0][0]
    torch.testing.assert_close(loss, sum(seen[0] for seen, _ in singles) / 3)
    torch.testing.assert_close(torch.cat(gradients), sum(torch.cat(g) for _, g in singles) / 3)


@pytest.mark.parametrize("settings", [ADAM, SGD], ids=["adam", "sgd"])
def test_optimizers_match_torch_across_a_checkpoint(settings):
    ours = [torch.randn(n) for n in (37, 5)]
    theirs = [tensor.clone().requires_grad_() for tensor in ours]
    groups = [{"params": [p], "lr": lr / 2} for p, lr in zip(theirs, (0.01, 0.03), strict=True)]
    reference = (
        torch.optim.Adam(groups) if settings is ADAM else torch.optim.SGD(groups, momentum=0.9)
    )
    kind = Adam if settings is ADAM else Sgd
    optimizer = kind(ours, settings, max_norm=1.5)
    for step in range(8):
        if step == 5:
            state, optimizer = optimizer.state_dict(), kind(ours, settings, 1.5)
            optimizer.load_state_dict(state)
        gradients = [torch.randn_like(tensor) * (0.1 if step % 2 else 1) for tensor in ours]
        for parameter, gradient in zip(theirs, gradients, strict=True):
            parameter.grad = gradient.clone()
        torch.nn.utils.clip_grad_norm_(theirs, 1.5 * 2)
        reference.step()
        optimizer.step(gradients, optimizer.next_sizes(rate_share=0.5, examples=2), examples=2)
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-6)


class EngineWithoutValues:
    def loss_and_gradient(self, weights, batch):
        return weights.sum(), torch.ones_like(weights), []


@pytest.mark.parametrize(
    ("name", "prior", "options"), [p for p in PAIRINGS if p[:2] != ("gauss", "laplace")]
)
def test_an_update_reads_no_value_back_from_its_device(name, prior, options):
    """Meta tensors hold no values, so any read that would stall a GPU raises."""
    posterior = posterior_of(name, prior, **options).to("meta")
    optimizer = Adam(list(posterior.parameters()), ADAM, max_norm=25)
    objective = Objective(EngineWithoutValues(), posterior, 6, 1.0, 2, max_sigma_fall=0.5)
    update = Update(objective, optimizer)
    update.begin(Noise(), 1.0)
    assert update(DATA)[0].is_meta


def test_ivon_takes_the_steps_of_its_papers_algorithm():
    """Shen et al. (2024), Algorithm 1, in its own terms: a curvature h, and no sigma."""
    size, weight, rate, beta1, beta2, variance, sigma = 6, 0.05, 0.01, 0.9, 0.99, 0.5, 0.05
    ess = size / weight
    delta = 1 / (ess * variance)
    mean = 0.3 * torch.randn(NETWORK.layout.size, dtype=torch.float64)
    posterior = build_posterior(
        "gauss", mean, NETWORK.layout, PRIORS["gauss"](0, variance), init_sigma=sigma
    )
    settings = IvonConfig(name="ivon", lr=rate, momentum=beta1, curvature_rate=1 - beta2)
    engine = ReferenceEngine(NETWORK)
    update = Update(
        Objective(engine, posterior, size, weight), Ivon(posterior, settings, None, sigma)
    )
    update.begin(seeded(), 1.0)
    noise, momentum = seeded(), 0
    h = first_h = 1 / (ess * sigma**2) - delta
    for step in range(1, 7):
        batch, spread = part(2 * (step % 3), 2), (ess * (h + delta)) ** -0.5
        drawn = mean + spread * noise.normal(mean)
        g = engine.loss_and_gradient(drawn, batch).gradient / 2
        estimate = g * (drawn - mean) / spread**2
        momentum = beta1 * momentum + (1 - beta1) * g
        h = (
            beta2 * h
            + (1 - beta2) * estimate
            + (1 - beta2) ** 2 * (h - estimate) ** 2 / (h + delta) / 2
        )
        mean = mean - rate * (first_h + delta) * (momentum / (1 - beta1**step) + delta * mean) / (
            h + delta
        )
        update(batch)
    torch.testing.assert_close(posterior.mean.detach(), mean)
    torch.testing.assert_close(posterior.sigma().detach(), (ess * (h + delta)) ** -0.5)
