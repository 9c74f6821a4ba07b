"""What a run starts from: the user's code, checked, and perhaps another run's weights."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vinn_cli.config import Settings, flattened
from vinn_cli.errors import UserError, blaming
from vinn_cli.networks.engine import Batch
from vinn_cli.recognition import building
from vinn_cli.recognition.own_code import source_digests
from vinn_cli.recognition.recogniser import NETWORK, Recogniser
from vinn_cli.recognition.storage import from_arrays, load_recogniser
from vinn_cli.runs.exported import open_stored
from vinn_cli.runs.folder import Arrays, RunFolder
from vinn_cli.runs.identity import short_digest
from vinn_cli.runs.records import Result
from vinn_cli.speech.features import feature_width
from vinn_cli.speech.prepared import PreparedCorpus
from vinn_cli.training.dataset import alphabet_of, new_recogniser
from vinn_cli.training.sizing import sized
from vinn_cli.training.update import Objective

_NO_PART_OF_A_NETWORK = ("model.init_std", "model.gradient_clip")
_ANOTHER_NETWORK = "trainer.init_from names a run with another network"


@dataclass(frozen=True)
class Start:
    settings: Settings  # with their `sources`
    origin: Arrays | None

    def recogniser(self, corpus: PreparedCorpus) -> Recogniser:
        if self.origin is None:
            return new_recogniser(self.settings, corpus)
        values, alphabet = self.origin.values, self.origin.notes["alphabet"]
        if different := set(alphabet) ^ set(alphabet_of(self.settings, corpus)):
            raise UserError(
                "trainer.init_from names a run with other phones; only one of the two has: "
                + " ".join(sorted(different))
            )
        weights = torch.tensor(values["weights"])
        recogniser = Recogniser(self.settings, alphabet, values["standardiser"], weights)
        recogniser.load_buffers(from_arrays("posterior", values))
        return recogniser


def checked_start(settings: Settings) -> Start:
    """Raise now what would otherwise wait for the features."""
    if settings.trainer.tensorboard and not find_spec("tensorboard"):
        raise UserError(
            "trainer.tensorboard needs an extra: pip install '.[tensorboard]' in a clone"
        )
    sources, origin = source_digests(settings), None
    provisional = sized(settings, utterances=1000, hours=1)
    building.device_of(provisional.trainer, building.network_of(settings, outputs=2))
    if settings.customs:
        _try_one_gradient(provisional)
    if settings.trainer.init_from:
        origin = _origin(settings.trainer.init_from, settings)
        sources["init_from"] = origin.checksum()[:10]
        if settings.trainer.init_from.is_dir():
            line = _line_digest(RunFolder(settings.trainer.init_from).read_result())
            settings = settings.model_copy(update={"origin": line})
    return Start(settings.model_copy(update={"sources": sources}), origin)


def _line_digest(result: Result) -> str:
    values = flattened(result.settings) | {"seed": None}
    values["sources.init_from"] = result.origin or values.get("sources.init_from")
    return short_digest([result.corpus_digest, values])


def _try_one_gradient(settings: Settings) -> None:
    width = feature_width(settings.features)
    recogniser = Recogniser(settings, "abcdef", np.array([[0] * width, [1] * width], np.float32))
    features = [np.random.default_rng(0).standard_normal((n, width), np.float32) for n in (90, 71)]
    objective = Objective(recogniser.engine, recogniser.posterior, 2, complexity_weight=1)
    with blaming(
        f"a first step with {', '.join(part.target for part in settings.customs.values())}"
    ):
        recogniser.posterior.refit_prior()
        objective.gradients(Batch(features, [np.array([1])] * 2), recogniser.noise())
        recogniser.network.output_frames(len(features[0]))


def _origin(path: Path, settings: Settings) -> Arrays:
    source = open_stored(path)
    try:
        source.corpus_digest()
        theirs, (values, notes) = source.read_settings(), source.read_model()
    except UserError as error:
        raise UserError(f"trainer.init_from: {error}") from None
    here, there = _network_keys(settings), _network_keys(theirs)
    if different := [key for key in here if key in there and here[key] != there[key]]:
        pairs = ", ".join(f"{key}={there[key]} there and {here[key]} here" for key in different)
        raise UserError(f"{_ANOTHER_NETWORK}: {pairs}")
    if not theirs.customs:
        recogniser = load_recogniser(source, theirs.with_trainer(device="cpu", kernels="plain"))
        values["weights"] = recogniser.mean_weights().numpy()
    size = building.network_of(settings, len(notes["alphabet"]) + 1).layout.size
    if size != len(values["weights"]):
        raise UserError(
            f"{_ANOTHER_NETWORK}: {len(values['weights'])} weights there and {size} here"
        )
    used = ("weights", "standardiser", f"posterior/{NETWORK}")
    return Arrays(
        {k: v for k, v in values.items() if k.startswith(used)}, {"alphabet": notes["alphabet"]}
    )


def _network_keys(settings: Settings) -> dict[str, Any]:
    values = flattened(settings.model_dump(mode="json", include={"model", "features"}))
    return {key: value for key, value in values.items() if key not in _NO_PART_OF_A_NETWORK}
