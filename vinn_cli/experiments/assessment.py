"""A finished run scored again, on its own corpus or another."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.config import ModelSettings, Settings
from vinn_cli.experiments.held_out import choose_examples
from vinn_cli.experiments.language_model import ready_to_decode
from vinn_cli.recognition import evaluation, storage
from vinn_cli.recognition.prediction import averaged, drawn_logits, predict
from vinn_cli.recognition.storage import Loaded
from vinn_cli.runs.exported import Stored
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.identity import short_digest
from vinn_cli.runs.records import Result
from vinn_cli.runs.scorings import Scoring, read_scoring, stamp_of, write_scoring
from vinn_cli.speech import calibration
from vinn_cli.speech.corpora.spelling import spelt_as
from vinn_cli.speech.prepared import Example, UnsplitCorpus, count_phones, warn_of_unknown_phones
from vinn_cli.speech.scoring import totals

log = logging.getLogger(__name__)


class Assessment(NamedTuple):
    figures: dict[str, Any]
    reliability: list[calibration.Bin]
    utterances: list[dict[str, Any]]

    def save(self, folder: RunFolder, result: Result, name: str, settings: ModelSettings) -> None:
        about = {"data": settings.data.name, "decoding": settings.decoding.model_dump()}
        scoring = Scoring(model=stamp_of(result), settings=about, figures=self.figures)
        write_scoring(folder, name, scoring, self.utterances)


def assess(
    loaded: Loaded, source: Stored, corpus: UnsplitCorpus, split: str | None, samples: int | None
) -> Assessment:
    model, models = loaded.model, loaded.models(samples)
    chosen = choose_examples(source, model.settings, corpus, split)
    examples = _in_its_spelling(chosen.examples, model.alphabet)
    warn_of_unknown_phones(model.alphabet, chosen.split, examples)
    evaluation.warn_of_failures(model, examples)
    hypotheses, by_phone, by_utterance, nats, labels = [], [], [], 0.0, 0
    outputs = drawn_logits(models, evaluation.features_of(examples), len(model.alphabet) + 1)
    decode = model.decoder()
    for example, logits in zip(examples, outputs, strict=True):
        prediction = predict(model, logits, decode)
        hypotheses.append(prediction.phones)
        by_phone.append(prediction.confidences)
        by_utterance.append(prediction.confidence)
        if model.can_emit(example):
            wanted = model.labels(example)
            each = [-evaluation.utterance_loss(draw, wanted) for draw in prediction.log_probs]
            nats, labels = nats - float(averaged(np.array(each))), labels + len(wanted)
    scores = evaluation.score_all(examples, hypotheses)
    right = np.concatenate([calibration.are_right(scored) for scored in scores])
    bins = calibration.reliability(np.concatenate(by_phone), right)
    figures = {
        "corpus": chosen.corpus,
        "split": chosen.split,
        "utterances": len(examples),
        "trained_on": chosen.trained_on,
        "left_out": chosen.left_out,
        "labels": count_phones(examples),
        **totals(scores),
        "nll": nats / labels if labels else None,
        "nll_labels": labels,
        "nll_share": labels / count_phones(examples),
        "ece": calibration.calibration_error(bins),
        "speakers": len({scored.speaker for scored in scores} - {""}) or None,
    }
    if samples:
        figures |= {"samples": samples, **calibration.confidence_ranking(scores, by_utterance)}
    return Assessment(
        figures, bins, evaluation.utterance_rows(scores, by_utterance if samples else ())
    )


def by_decoder_of(
    settings: Settings, folder: RunFolder, result: Result, corpus: UnsplitCorpus
) -> Result:
    """A finished run's result as another decoder gives it. Each scoring is saved."""

    def error_by(method: str) -> float:
        decoding = settings.decoding.model_copy(update={"method": method})
        name = f"{method}-{short_digest(decoding.model_dump(exclude={'lm_beside'}))}"
        if saved := read_scoring(folder, result, name):
            return saved.figures["error"]
        scored = settings.model_copy(update={"decoding": decoding})
        loaded = ready_to_decode(storage.load(folder, scored, trust_code=True), folder)
        (assessment := assess(loaded, folder, corpus, "test", None)).save(
            folder, result, name, scored
        )
        log.info("Scored by another decoder, and saved as the scoring %s", name)
        return assessment.figures["error"]

    is_beside = settings.decoding.lm_beside and settings.decoding.method != "beam"
    ngram_error = error_by("beam") if is_beside else None
    return result.updated(error=error_by(settings.decoding.method), ngram_error=ngram_error)


def _in_its_spelling(examples: Sequence[Example], alphabet: Sequence[str]) -> list[Example]:
    spelling = spelt_as({phone for one, _ in examples for phone in one.phones}, alphabet)
    return [
        Example(replace(one, phones=tuple(spelling[phone] for phone in one.phones)), recording)
        for one, recording in examples
    ]
