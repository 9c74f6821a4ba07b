"""The smallest .vinn file that costs no more errors than were allowed."""

import bisect
import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vinn_cli import config
from vinn_cli.errors import UserError
from vinn_cli.exporting.anonymising import without_paths
from vinn_cli.exporting.quantising import Quantised, quantise
from vinn_cli.heard import Heard
from vinn_cli.recognition.evaluation import monitor
from vinn_cli.recognition.recogniser import NETWORK, Recogniser
from vinn_cli.recognition.storage import to_arrays
from vinn_cli.runs.exported import Contents, Stored, file_bytes
from vinn_cli.runs.folder import Arrays
from vinn_cli.speech.prepared import Example, count_phones
from vinn_cli.training.dataset import Dataset

log = logging.getLogger(__name__)

SAFE_COARSENESS = 1.3
_COARSENESSES = (2 ** np.arange(-4, 6, 1 / 8)).tolist()
# Rounding also undoes what was learnt by heart, so the training error rises the faster.
_TOLERANCES = {"valid": 0.25, "train": 1.5, "valid and train": 1.5}
_MOST_JUDGED = 1000  # utterances
_LEAST_PHONES = 500  # so that one error is less than the default tolerance


class Choice(NamedTuple):
    quantised: Quantised
    split: str | None = None  # that chose it; None without the corpus
    error_before: float | None = None
    error: float | None = None


def choose(recogniser: Recogniser, dataset: Dataset | None, tolerance: float | None) -> Choice:
    if dataset is None:
        return Choice(quantise(recogniser, SAFE_COARSENESS))
    split, examples = _judges(dataset)
    tolerance = _TOLERANCES[split] if tolerance is None else tolerance
    before, coarsenesses = monitor(recogniser, examples)[1], _COARSENESSES
    if (phones := count_phones(examples)) < _LEAST_PHONES:
        log.warning(
            "%d phones are too few to judge by, so no step exceeds the safe default", phones
        )
        coarsenesses = [step for step in _COARSENESSES if step <= SAFE_COARSENESS]

    @functools.cache
    def error_at(coarseness: float) -> float:
        log.info("Trying steps of %.2f sigma", coarseness)
        weights = quantise(recogniser, coarseness).weights
        return monitor(recogniser, examples, weights.to(recogniser.device))[1]

    too_coarse = bisect.bisect(coarsenesses, before + tolerance, key=error_at)
    if not too_coarse:
        raise UserError(f"even the finest steps cost more than --tolerance {tolerance:g}: raise it")
    coarseness = coarsenesses[too_coarse - 1]
    return Choice(quantise(recogniser, coarseness), split, before, error_at(coarseness))


def _judges(dataset: Dataset) -> tuple[str, Sequence[Example]]:
    """Training utterances are in the order of their digests, which mixes the speakers."""
    if count_phones(dataset.valid) >= _LEAST_PHONES:
        return "valid", dataset.valid
    split = "valid and train" if dataset.valid else "train"
    return split, dataset.valid + dataset.train[:_MOST_JUDGED]


def compact_bytes(
    recogniser: Recogniser,
    source: Stored,
    heard: Heard,
    quantised: Quantised,
    with_ngram: bool,
) -> bytes:
    buffers = {k: v for k, v in recogniser.state_dict().items() if k.startswith(NETWORK)}
    model = Arrays(to_arrays("posterior", buffers), {"alphabet": recogniser.alphabet})
    model.values["standardiser"] = recogniser.inputs.standardiser
    decoding = recogniser.settings.decoding
    if with_ngram and recogniser.language_model:
        ngram, model.notes["lm_weight"] = recogniser.language_model
        model.values["ngram"] = ngram.table
        decoding = decoding.model_copy(update={"lm_order": ngram.order})
    elif decoding.method == "beam":
        decoding = decoding.model_copy(update={"method": "best_path"})
    # The file holds one vector of weights, so it needs none of the method's code.
    as_a_point = {
        "posterior": config.Delta(name="delta"),
        "prior": config.Uniform(name="uniform"),
        "optimizer": config.Adam(name="adam", lr=1, sigma_lr=1, sigma_space="log"),
        "decoding": decoding,
    }
    settings = without_paths(source.read_settings().model_copy(update=as_a_point))
    weights = quantised.grids, quantised.code
    return file_bytes(
        Contents(settings, source.corpus_digest(), model, *weights, source.run_id(), heard)
    )
