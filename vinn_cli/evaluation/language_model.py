"""The phone n-gram, which is counted on the training set and weighted on the validation set."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from vinn_cli.data.prepared import Example
from vinn_cli.decoding.beam_search import BeamSearch
from vinn_cli.decoding.error_rate import error_rate
from vinn_cli.decoding.ngram import NGram
from vinn_cli.evaluation.provenance import training_corpus
from vinn_cli.model.model import LanguageModel, Model
from vinn_cli.model.scoring import features_of, score_all
from vinn_cli.model.storage import Loaded
from vinn_cli.runs.vinn_file import Stored
from vinn_cli.utils.errors import UserError, explain

log = logging.getLogger(__name__)

_WEIGHTS = (0.0, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0)
_UNTUNED_WEIGHT = 0.5


def fit_language_model(
    model: Model, train: Sequence[Example], valid: Sequence[Example]
) -> LanguageModel:
    decoding, classes = model.settings.decoding, len(model.alphabet) + 1
    sequences = (model.labels(example).tolist() for example in train if model.can_emit(example))
    ngram = NGram.counted(sequences, decoding.lm_order, classes)
    outputs = list(model.logits(features_of(valid)))

    def valid_error(weight: float) -> float:
        search = BeamSearch(ngram, weight, decoding.beam_width)
        return error_rate(score_all(valid, [model.phones(search(logits)) for logits in outputs]))

    if not outputs and decoding.lm_weight == "auto":
        log.warning(
            "no validation set can choose the n-gram's weight, so it is %g", _UNTUNED_WEIGHT
        )
    return LanguageModel(ngram, min(_WEIGHTS, key=valid_error) if outputs else _UNTUNED_WEIGHT)


def ready_to_decode(loaded: Loaded, source: Stored) -> Loaded:
    """Add an n-gram if the decoder needs one. It is always counted on the training corpus."""
    (model, learner), reason = loaded, ""
    settings = model.settings
    if settings.decoding.method != "beam" or not model.lacks_language_model():
        return loaded
    for data in dict.fromkeys([source.read_settings().data, settings.data]):
        try:
            corpus = training_corpus(source, settings.model_copy(update={"data": data}))
        except (UserError, OSError) as error:
            reason = explain(error)
            continue
        trains_on_valid = bool(learner and learner.settings.trains_on_valid)
        fitted = fit_language_model(model, *corpus.train_and_valid(trains_on_valid))
        if learner:
            learner.language_model = fitted
        return Loaded(replace(model, language_model=fitted), learner)
    raise UserError(
        f"this run holds no {settings.decoding.lm_order}-gram, and counting one needs "
        f"the corpus that it was trained on ({reason})"
    )
