"""Finding the smallest .vinn file whose error rate stays within a tolerance."""

import bisect
import functools
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vinn_cli.audio.seen_audio import SeenAudio
from vinn_cli.config.settings import Settings
from vinn_cli.data.prepared import Example, count_phones
from vinn_cli.export.anonymising import anonymous
from vinn_cli.export.quantising import Quantised, quantise
from vinn_cli.export.temperature import temperature_of
from vinn_cli.model.learner import NETWORK, Learner
from vinn_cli.model.model import Model
from vinn_cli.model.scoring import monitor
from vinn_cli.model.storage import to_arrays
from vinn_cli.runs.folder import Arrays
from vinn_cli.runs.vinn_file import Contents, Stored, file_bytes
from vinn_cli.training.dataset import Dataset
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)

SAFE_COARSENESS = 1.3
_COARSENESSES = (2 ** np.arange(-4, 6, 1 / 8)).tolist()
# Quantisation also undoes memorisation, so the training error rises faster than the others.
_TOLERANCES = {"valid": 0.25, "train": 1.5, "valid and train": 1.5}
_MOST_JUDGED = 1000  # utterances
_LEAST_PHONES = 500  # so that one error is less than the default tolerance


class Choice(NamedTuple):
    quantised: Quantised
    split: str | None = None  # the split that it was chosen on; None without the corpus
    error_before: float | None = None
    error: float | None = None


def choose(learner: Learner, dataset: Dataset | None, tolerance: float | None) -> Choice:
    """Return the coarsest quantisation that adds at most `tolerance` points of error."""
    if dataset is None:
        return Choice(quantise(learner, SAFE_COARSENESS))
    split, examples = _evaluation_set(dataset)
    tolerance = _TOLERANCES[split] if tolerance is None else tolerance
    model = learner.model()
    before, coarsenesses = monitor(model, examples)[1], _COARSENESSES
    if (phones := count_phones(examples)) < _LEAST_PHONES:
        log.warning(
            "%d phones are too few to judge by, so no step exceeds the safe default", phones
        )
        coarsenesses = [step for step in _COARSENESSES if step <= SAFE_COARSENESS]

    @functools.cache
    def error_at(coarseness: float) -> float:
        log.info("Trying steps of %.2f sigma", coarseness)
        weights = quantise(learner, coarseness).weights
        return monitor(replace(model, weights=weights.to(learner.device)), examples)[1]

    too_coarse = bisect.bisect(coarsenesses, before + tolerance, key=error_at)
    if not too_coarse:
        raise UserError(f"even the finest steps cost more than --tolerance {tolerance:g}: raise it")
    coarseness = coarsenesses[too_coarse - 1]
    return Choice(quantise(learner, coarseness), split, before, error_at(coarseness))


def _evaluation_set(dataset: Dataset) -> tuple[str, Sequence[Example]]:
    """Return the name of the split on which quantisation is judged, and its utterances.

    Training utterances are sorted by digest, so the first of them are a mix of speakers.
    """
    if count_phones(dataset.valid) >= _LEAST_PHONES:
        return "valid", dataset.valid
    split = "valid and train" if dataset.valid else "train"
    return split, dataset.valid + dataset.train[:_MOST_JUDGED]


def compact_bytes(
    model: Model, source: Stored, seen_audio: SeenAudio, quantised: Quantised
) -> bytes:
    buffers = {NETWORK + name: value for name, value in model.network.state_dict().items()}
    arrays = Arrays(to_arrays("posterior", buffers), {"alphabet": model.alphabet})
    arrays.values["standardiser"] = model.inputs.standardiser
    if model.adjust_logits:
        arrays.notes["temperature"] = temperature_of(model)
    if isinstance(model.settings, Settings) and "model" in model.settings.customs:
        arrays.notes["seed"] = model.settings.seed  # for any random constants that it builds
    decoding = model.settings.decoding
    if model.language_model:
        ngram, arrays.notes["lm_weight"] = model.language_model
        arrays.values["ngram"] = ngram.table
        decoding = decoding.model_copy(update={"lm_order": ngram.order})
    elif decoding.method == "beam":
        decoding = decoding.model_copy(update={"method": "best_path"})
    settings = anonymous(source.read_settings().model_copy(update={"decoding": decoding}))
    weights = quantised.grids, quantised.code
    return file_bytes(
        Contents(settings, source.corpus_digest(), arrays, *weights, source.run_id(), seen_audio)
    )
