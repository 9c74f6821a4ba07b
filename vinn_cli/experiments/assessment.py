"""A finished run scored again, on its own corpus or another."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.config import Settings
from vinn_cli.errors import UserError
from vinn_cli.recognition import evaluation
from vinn_cli.recognition.prediction import averaged, drawn_logits, predict
from vinn_cli.recognition.recogniser import Recogniser
from vinn_cli.speech import calibration
from vinn_cli.speech.corpus import with_all_splits
from vinn_cli.speech.prepared import (
    Example,
    checked_corpus,
    count_phones,
    warn_of_unknown_phones,
    with_features,
)
from vinn_cli.speech.scoring import totals

log = logging.getLogger(__name__)


class Assessment(NamedTuple):
    figures: dict[str, Any]
    reliability: list[calibration.Bin]
    utterances: list[dict[str, Any]]


def assess(
    recogniser: Recogniser, corpus_digest: str, split: str | None, samples: int | None
) -> Assessment:
    corpus, split, examples = _choose_examples(recogniser.settings, corpus_digest, split)
    warn_of_unknown_phones(recogniser.alphabet, split, examples)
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
        "corpus": corpus,
        "split": split,
        "utterances": len(examples),
        "labels": count_phones(examples),
        **totals(scores),
        "nll": nats / labels if labels else None,
        "nll_labels": labels,
        "ece": calibration.calibration_error(bins),
        "speakers": len({scored.speaker for scored in scores} - {""}) or None,
    }
    if samples:
        figures |= {"samples": samples, **calibration.confidence_ranking(scores, by_utterance)}
    return Assessment(
        figures, bins, evaluation.utterance_rows(scores, by_utterance if samples else ())
    )


def _choose_examples(
    settings: Settings, corpus_digest: str, split: str | None
) -> tuple[str, str, Sequence[Example]]:
    corpus = checked_corpus(settings.data)
    named = {utterance.split for utterance in corpus.utterances}
    try:
        utterances = with_all_splits(corpus.utterances)
    except UserError:  # too small to train on, or test data only
        utterances = corpus.utterances
    prepared = with_features(corpus, utterances, settings.features, settings.trainer.device)
    is_its_corpus = prepared.digest == corpus_digest
    is_unsplit = settings.data.name in ("manifest", "kaldi") and named == {"train"}
    split = split or ("all" if is_unsplit and not is_its_corpus else "test")
    if not is_its_corpus:
        log.info("This is not the corpus that the run was trained on, or it has changed")
    parts = prepared.splits
    examples = [e for part in parts.values() for e in part] if split == "all" else parts[split]
    if not examples:
        raise UserError(f"{corpus.name} has no {split} set; --split all scores every utterance")
    return corpus.name, split, examples
