"""A recogniser's n-gram: counted on the training phones, and weighted on the validation set."""

import logging

from vinn_cli.errors import UserError, explain
from vinn_cli.experiments.provenance import own_corpus
from vinn_cli.recognition.evaluation import features_of, score_all
from vinn_cli.recognition.recogniser import LanguageModel, Recogniser
from vinn_cli.runs.exported import Stored
from vinn_cli.speech.beam_search import BeamSearch
from vinn_cli.speech.ngram import NGram
from vinn_cli.speech.scoring import error_rate
from vinn_cli.training.dataset import Dataset, build_dataset

log = logging.getLogger(__name__)

_WEIGHTS = (0.0, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0)
_UNTUNED_WEIGHT = 0.5


def lacks_language_model(recogniser: Recogniser) -> bool:
    decoding, stored = recogniser.settings.decoding, recogniser.language_model
    return stored is None or stored.ngram.order != decoding.lm_order


def fit_language_model(recogniser: Recogniser, dataset: Dataset) -> None:
    decoding, classes = recogniser.settings.decoding, len(recogniser.alphabet) + 1
    sequences = (recogniser.labels(example).tolist() for example in dataset.train)
    ngram = NGram.counted(sequences, decoding.lm_order, classes)
    outputs = list(recogniser.logits(recogniser.mean_weights(), features_of(dataset.valid)))

    def valid_error(weight: float) -> float:
        search = BeamSearch(ngram, weight, decoding.beam_width)
        hypotheses = [recogniser.phones(search(logits)) for logits in outputs]
        return error_rate(score_all(dataset.valid, hypotheses))

    if not outputs and decoding.lm_weight == "auto":
        log.warning(
            "no validation set can choose the n-gram's weight, so it is %g", _UNTUNED_WEIGHT
        )
    weight = min(_WEIGHTS, key=valid_error) if outputs else _UNTUNED_WEIGHT
    recogniser.language_model = LanguageModel(ngram, weight)


def fit_on_its_corpus(recogniser: Recogniser, source: Stored) -> None:
    """Whatever is scored, the n-gram is of the corpus that trained the run."""
    settings, reason = recogniser.settings, ""
    for data in dict.fromkeys([source.read_settings().data, settings.data]):
        try:
            corpus = own_corpus(source, settings.model_copy(update={"data": data}))
        except (UserError, OSError) as error:
            reason = explain(error)
            continue
        return fit_language_model(recogniser, build_dataset(recogniser, corpus))
    raise UserError(
        f"this run holds no {settings.decoding.lm_order}-gram, and counting one needs "
        f"the corpus that it was trained on ({reason})"
    )
