"""The smallest .vinn file that costs no more errors than were allowed."""

import bisect
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vinn_cli import config
from vinn_cli.errors import UserError, explain
from vinn_cli.exporting.quantising import Quantised, quantise
from vinn_cli.recognition.evaluation import monitor
from vinn_cli.recognition.recogniser import NETWORK, Recogniser
from vinn_cli.recognition.storage import to_arrays
from vinn_cli.runs.exported import Contents, file_bytes
from vinn_cli.runs.folder import Arrays
from vinn_cli.speech.prepared import Example, prepare
from vinn_cli.training.dataset import build_dataset

log = logging.getLogger(__name__)

SAFE_COARSENESS = 1.3
_COARSENESSES = (2 ** np.arange(-4, 6, 1 / 8)).tolist()
# Rounding also undoes what was learnt by heart, so the training error rises the faster.
_TOLERANCES = {"valid": 0.25, "train": 1.5}
_MOST_JUDGED = 1000  # utterances


class Choice(NamedTuple):
    quantised: Quantised
    split: str | None = None  # that chose it; None without the corpus
    error_before: float | None = None
    error: float | None = None


def choose(
    recogniser: Recogniser, stored_data: config.Data, digest: str, tolerance: float | None
) -> Choice:
    try:
        split, examples = _judges(recogniser, digest)
    except (UserError, OSError) as error:
        if recogniser.settings.data != stored_data:
            raise  # its place was typed
        reason = explain(error).partition("\n")[0]
        log.warning("without the corpus (%s), a safe default is used, and not --tolerance", reason)
        return Choice(quantise(recogniser, SAFE_COARSENESS))
    tolerance = _TOLERANCES[split] if tolerance is None else tolerance
    before = monitor(recogniser, examples)[1]

    @functools.cache
    def error_at(coarseness: float) -> float:
        log.info("Trying steps of %.2f sigma", coarseness)
        weights = quantise(recogniser, coarseness).weights
        return monitor(recogniser, examples, weights.to(recogniser.device))[1]

    too_coarse = bisect.bisect(_COARSENESSES, before + tolerance, key=error_at)
    if not too_coarse:
        raise UserError(f"even the finest steps cost more than --tolerance {tolerance:g}: raise it")
    coarseness = _COARSENESSES[too_coarse - 1]
    return Choice(quantise(recogniser, coarseness), split, before, error_at(coarseness))


def _judges(recogniser: Recogniser, digest: str) -> tuple[str, Sequence[Example]]:
    """The validation set, or else training utterances. Their order is that of their digests."""
    settings = recogniser.settings
    corpus = prepare(settings.data, settings.features, settings.trainer.device)
    if corpus.digest != digest:
        raise UserError("this is not the corpus that the run was trained on, or it has changed")
    dataset = build_dataset(recogniser, corpus)
    return ("valid", dataset.valid) if dataset.valid else ("train", dataset.train[:_MOST_JUDGED])


def compact_bytes(
    recogniser: Recogniser,
    stored: config.Settings,
    digest: str,
    quantised: Quantised,
    with_ngram: bool,
) -> bytes:
    """`stored` are the run's own settings."""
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
        "runs_dir": Path(),
    }
    settings = stored.with_trainer(init_from=None).model_copy(update=as_a_point)
    return file_bytes(Contents(settings, digest, model, quantised.grids, quantised.code))
