"""A network, its posterior, and what turns features into phones."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from vinn_cli import config
from vinn_cli.errors import UserError
from vinn_cli.kernels.selection import Twins
from vinn_cli.networks.ctc import frames_needed
from vinn_cli.networks.engine import Batch, Network
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.runs.folder import MODEL, RunFolder
from vinn_cli.speech.decoding import Labels, best_path, prefix_search
from vinn_cli.speech.features import feature_width
from vinn_cli.speech.prepared import Example
from vinn_cli.variational.noise import Noise
from vinn_cli.variational.pairing import PRIORS, build_posterior
from vinn_cli.variational.posteriors import Posterior

_VALUES_PER_PASS = 100_000  # bounds the memory of scoring; results do not depend on it


class Recogniser:
    def __init__(
        self, settings: config.Settings, alphabet: Sequence[str], standardiser: np.ndarray
    ) -> None:
        """`standardiser` holds the training features' means, then their standard deviations."""
        self.settings = settings
        self.alphabet = tuple(alphabet)
        self.device = _choose_device(settings)
        self.network = _build_network(settings, outputs=len(alphabet) + 1)
        self.posterior = _build_posterior(settings, self.network).to(self.device)
        compiled = self.device.type == "cpu" and settings.trainer.kernels == "compiled"
        self.twins = Twins(compiled, settings.trainer.threads, settings.trainer.batch_size)
        self.engine = self.twins.engine(self.network, standardiser)
        self._standardiser = standardiser
        self._classes = {phone: index for index, phone in enumerate(alphabet, start=1)}

    def labels(self, example: Example) -> np.ndarray:
        return np.array([self._classes[phone] for phone in example.utterance.phones])

    def can_emit(self, example: Example) -> bool:
        """Whether its phones are all known and fit in its frames; else its loss is infinite."""
        frames = self.network.output_frames(len(example.recording.features))
        known = all(phone in self._classes for phone in example.utterance.phones)
        return known and frames_needed(self.labels(example)) <= frames

    def batch(self, examples: Sequence[Example]) -> Batch:
        features = [example.recording.features for example in examples]
        return Batch(features, [self.labels(example) for example in examples])

    def mean_weights(self) -> Tensor:
        return self.posterior.mean_weights().detach()

    @torch.no_grad()
    def drawn_weights(self, noise: Noise) -> Tensor:
        return self.posterior.drawn_weights(noise).detach()

    def logits(self, weights: Tensor, features: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        waiting, values = [], 0
        for index, utterance in enumerate(features, start=1):
            waiting.append(utterance)
            values += utterance.size
            if values >= _VALUES_PER_PASS or index == len(features):
                yield from self.engine.logits(weights, waiting)
                waiting, values = [], 0

    def decode(self, logits: np.ndarray) -> Labels:
        decoding = self.settings.decoding
        if decoding.method == "prefix_search":
            return prefix_search(logits, decoding.blank_threshold)
        return best_path(logits)

    def phones(self, labels: Iterable[int]) -> list[str]:
        return [self.alphabet[label - 1] for label in labels]

    def noise(self, *purpose: int) -> Noise:
        """Each purpose, such as an epoch, has its own stream: no random state needs saving."""
        return self.twins.noise(_generator(self.settings.seed, purpose, self.device))

    def fork(self) -> Self:
        """A copy whose posterior can be changed without touching this one's."""
        twin = copy.copy(self)
        twin.posterior = copy.deepcopy(self.posterior)
        return twin

    def save(self, folder: RunFolder) -> None:
        arrays = to_arrays("posterior", self.posterior.state_dict())
        notes = {"alphabet": self.alphabet}
        folder.write_arrays(MODEL, arrays | {"standardiser": self._standardiser}, notes)

    @classmethod
    def load(cls, folder: RunFolder, settings: config.Settings) -> Self:
        arrays, notes = folder.read_arrays(MODEL)
        recogniser = cls(settings, notes["alphabet"], arrays["standardiser"])
        try:
            recogniser.posterior.load_state_dict(from_arrays("posterior", arrays))
        except RuntimeError:
            raise UserError(
                f"{folder.path}: the model does not match the config beside it"
            ) from None
        return recogniser


def to_arrays(prefix: str, state: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": value.cpu().numpy().copy() for name, value in state.items()}


def from_arrays(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    own = (name for name in arrays if name.startswith(f"{prefix}/"))
    return {name.removeprefix(f"{prefix}/"): torch.tensor(arrays[name]) for name in own}


def _generator(seed: int, purpose: tuple[int, ...], device: torch.device) -> torch.Generator:
    state = np.random.SeedSequence(seed, spawn_key=purpose).generate_state(1)
    return torch.Generator(device).manual_seed(int(state[0]))


def _choose_device(settings: config.Settings) -> torch.device:
    wanted = settings.trainer.device
    if wanted == "cuda" and not torch.cuda.is_available():
        raise UserError("trainer.device=cuda, but torch finds no GPU: use trainer.device=cpu")
    # The MDLSTM has no GPU kernel, and its plain form launches thousands of tiny ones.
    if wanted == "auto" and settings.model.name != "mdlstm" and torch.cuda.is_available():
        wanted = "cuda"
    return torch.device("cuda" if wanted == "cuda" else "cpu")


def _build_network(settings: config.Settings, outputs: int) -> Network:
    model = settings.model
    if isinstance(model, config.MdlstmModel):
        sizes = (model.cells, model.tanh_sizes, model.windows)
        return MdlstmNetwork(outputs, *sizes, model.gradient_clip)
    inputs = feature_width(settings.features)
    return SequenceNetwork(
        model.name, inputs, outputs, model.size, model.layers, model.bidirectional
    )


def _build_posterior(settings: config.Settings, network: Network) -> Posterior:
    generator = _generator(settings.seed, (), torch.device("cpu"))
    weights = torch.randn(network.layout.size, generator=generator) * settings.model.init_std
    prior = PRIORS[settings.prior.name](**settings.prior.options())
    options = settings.posterior.model_dump(exclude={"name", "sigma_lr_share"})
    if settings.posterior.name == "gauss":
        options["log_space"] = settings.optimizer.sigma_space == "log"
        options["max_fisher_gradient"] = settings.trainer.max_fisher_gradient
    shapes = list(network.layout.shapes.values())
    return build_posterior(settings.posterior.name, weights, shapes, prior, **options)
