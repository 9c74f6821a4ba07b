"""An adapter that makes a prior of any object with `log_prob`, such as a torch distribution."""

from collections.abc import Callable
from typing import Any, Self

from torch import Tensor, nn
from torch.distributions import Distribution, Transform

from vinn_cli.utils.errors import UserError, blaming, described
from vinn_cli.variational.priors import Prior


class Density(Prior):
    """Wraps a custom prior and checks its results. `cross_entropy` and `refit` are optional."""

    def __init__(self, density: Any, name: str | None = None) -> None:
        super().__init__()
        self.own = density  # stored runs have this name in their keys
        self._name = name or type(density).__name__
        self.proper = getattr(density, "proper", True)
        if not callable(getattr(density, "log_prob", None)):
            raise UserError(f"the prior {self._name} has no method log_prob(weights)")

    def log_prob(self, weights: Tensor) -> Tensor:
        with blaming(f"{self._name}.log_prob(weights)"):
            values = self.own.log_prob(weights)
        return self._for_each_weight("log_prob", values, weights)

    def cross_entropy(self, mean: Tensor, sigma: Tensor) -> Tensor | None:
        if not hasattr(self.own, "cross_entropy"):
            return None
        with blaming(f"{self._name}.cross_entropy(mean, sigma)"):
            values = self.own.cross_entropy(mean, sigma)
        return None if values is None else self._for_each_weight("cross_entropy", values, mean)

    def refit(self, mean: Tensor, sigma: Tensor | None) -> None:
        if hasattr(self.own, "refit"):
            with blaming(f"{self._name}.refit(mean, sigma)"):
                self.own.refit(mean, sigma)

    def _apply(self, change: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Make `.to()` also move the tensors of a density that is not an `nn.Module`."""
        if not isinstance(self.own, nn.Module):
            _move(self.own, change, seen=set())
        return super()._apply(change, recurse)

    def summary(self) -> dict[str, float]:
        return {name.removeprefix("own."): value for name, value in super().summary().items()}

    def _for_each_weight(self, method: str, values: Any, weights: Tensor) -> Tensor:
        if not isinstance(values, Tensor) or values.shape != weights.shape:
            raise UserError(
                f"{self._name}.{method} returned {described(values)}; expected a value for each "
                f"weight, a tensor of shape {list(weights.shape)}"
            )
        return values


def _move(holder: object, change: Callable[[Tensor], Tensor], seen: set[int]) -> None:
    """Apply `change` to an object's tensors, and to those of its distributions and transforms."""
    seen.add(id(holder))
    for name, value in list(getattr(holder, "__dict__", {}).items()):
        if isinstance(value, Tensor):
            vars(holder)[name] = change(value)
        for part in value if isinstance(value, list | tuple) else [value]:
            if isinstance(part, Distribution | Transform) and id(part) not in seen:
                _move(part, change, seen)
