"""A finished run scored again, on its own corpus or another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.experiments.held_out import choose_examples
from vinn_cli.recognition import evaluation
from vinn_cli.recognition.prediction import averaged, drawn_logits, predict
from vinn_cli.recognition.recogniser import Recogniser
from vinn_cli.runs.exported import Stored
from vinn_cli.speech import calibration
from vinn_cli.speech.corpora.spelling import spelt_as
from vinn_cli.speech.prepared import Example, count_phones, read_examples, warn_of_unknown_phones
from vinn_cli.speech.scoring import totals


class Assessment(NamedTuple):
    figures: dict[str, Any]
    reliability: list[calibration.Bin]
    utterances: list[dict[str, Any]]


def assess(
    recogniser: Recogniser, source: Stored, split: str | None, samples: int | None
) -> Assessment:
    settings = recogniser.settings
    corpus = read_examples(settings.data, settings.features, settings.trainer.device)
    chosen = choose_examples(source, settings, corpus, split)
    examples = _in_its_spelling(chosen.examples, recogniser.alphabet)
    warn_of_unknown_phones(recogniser.alphabet, chosen.split, examples)
    evaluation.warn_of_failures(recogniser, examples)
    hypotheses, by_phone, by_utterance, nats, labels = [], [], [], 0.0, 0
    outputs = drawn_logits(recogniser, evaluation.features_of(examples), samples)
    decode = recogniser.decoder()
    for example, logits in zip(examples, outputs, strict=True):
        prediction = predict(recogniser, logits, decode)
        hypotheses.append(prediction.phones)
        by_phone.append(prediction.confidences)
        by_utterance.append(prediction.confidence)
        if recogniser.can_emit(example):
            wanted = recogniser.labels(example)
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


def _in_its_spelling(examples: Sequence[Example], alphabet: Sequence[str]) -> list[Example]:
    spelling = spelt_as({phone for one, _ in examples for phone in one.phones}, alphabet)
    return [
        Example(replace(one, phones=tuple(spelling[phone] for phone in one.phones)), recording)
        for one, recording in examples
    ]
