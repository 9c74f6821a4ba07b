"""Temperature scaling (Guo et al., "On Calibration of Modern Neural Networks", 2017)."""

from torch import Tensor

from vinn_cli.variational.fitting import FitData
from vinn_cli.variational.post_hoc.base import PostHocPosterior
from vinn_cli.variational.post_hoc.search import minimise
from vinn_cli.variational.priors import Prior

_FACTOR, _MOST_STEPS = 1.1, 24  # of the search, which so reaches from 0.1 to 10


class TemperaturePosterior(PostHocPosterior):
    """A point estimate whose logits are divided by one number, which leaves its best path alone."""

    temperature: Tensor

    def __init__(self, weights: Tensor, prior: Prior) -> None:
        super().__init__(weights, prior)
        self.register_buffer("temperature", weights.new_ones(()))

    def logits(self, logits: Tensor) -> Tensor:
        return logits / self.temperature

    def fit(self, data: FitData) -> dict[str, float]:
        """Choose the temperature that minimises the validation set's CTC loss."""
        weights = self.mean_weights()

        def validation_loss(temperature: float) -> float:
            self.temperature.fill_(temperature)
            return data.valid.losses(weights).sum().item()

        self.temperature.fill_(minimise(validation_loss, 1.0, _FACTOR, _MOST_STEPS, "temperature"))
        return {"temperature": self.temperature.item()}
