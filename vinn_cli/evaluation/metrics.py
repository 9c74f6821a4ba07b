"""Computes the metrics of a model or an ensemble: error rate, likelihood and calibration."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.data.prepared import Example
from vinn_cli.decoding import calibration
from vinn_cli.decoding.error_rate import Scored, score, totals
from vinn_cli.inference.prediction import Outputs, averaged, drawn_logits, predict
from vinn_cli.model import scoring
from vinn_cli.model.learner import Draws
from vinn_cli.model.model import Model
from vinn_cli.phones.phone_map import PhoneMap
from vinn_cli.runs.scorings import LEAST_SPEAKERS, Unit


class Member(NamedTuple):
    """One model of an ensemble, or the only one."""

    model: Model
    draws: Draws | list[Model]
    examples: Sequence[Example]  # with its own features


class Assessment(NamedTuple):
    figures: dict[str, Any]
    reliability: list[calibration.Bin]
    units: list[Unit]
    utterances: list[dict[str, Any]]


class _UtteranceResult(NamedTuple):
    scored: Scored
    confidence: float
    nats: float | None  # None where the true phones cannot be emitted
    tally: np.ndarray


def assess(members: Sequence[Member], phone_map: PhoneMap) -> Assessment:
    """Decode the examples and compute the metrics.

    The references have already been through `phone_map`, and it is applied here to the hypotheses.
    """
    results = _score_utterances(members, phone_map)
    scores = [one.scored for one in results]
    tally = np.sum([one.tally for one in results], axis=0)
    bins = calibration.reliability(tally)
    whole = _summed("", results, tally)
    has_draws = any(len(one.draws) > 1 for one in members)
    figures = {
        "utterances": len(results),
        "labels": whole.labels,
        **totals(scores),
        "nll": whole.nats / whole.nll_labels if whole.nll_labels else None,
        "nll_labels": whole.nll_labels,
        "nll_share": whole.nll_labels / whole.labels,
        "ece": calibration.calibration_error(bins),
        "speakers": len({scored.speaker for scored in scores} - {""}) or None,
    }
    confidences = [one.confidence for one in results] if has_draws or len(members) > 1 else []
    if confidences:
        figures |= calibration.confidence_ranking(scores, confidences)
    rows = scoring.utterance_rows(scores, confidences)
    return Assessment(figures, bins, _units(results, tally), rows)


def _score_utterances(members: Sequence[Member], phone_map: PhoneMap) -> list[_UtteranceResult]:
    alphabet = members[0].model.alphabet
    # The likelihood is over the model's own classes, so it is undefined once they are mapped.
    has_likelihood = phone_map.keys().isdisjoint(alphabet)
    decoders = [member.model.decoder() for member in members]
    each_members_logits = [
        drawn_logits(draws, scoring.features_of(examples), len(alphabet) + 1)
        for _, draws, examples in members
    ]
    results = []
    for number, logits in enumerate(zip(*each_members_logits, strict=True)):
        examples = [member.examples[number] for member in members]
        outputs = [Outputs.of(*pair) for pair in zip(logits, decoders, strict=True)]
        prediction, utterance = predict(alphabet, outputs), examples[0].utterance
        mapped = [phone_map.get(phone, (phone,)) for phone in prediction.phones]
        hypothesis = [phone for phones in mapped for phone in phones]
        confidences = prediction.confidences.repeat([len(phones) for phones in mapped])
        scored = score(utterance.id, utterance.phones, hypothesis, utterance.speaker)
        nats = _nats(members, examples, outputs) if has_likelihood else None
        tally = calibration.tallied(confidences, calibration.are_right(scored))
        results.append(_UtteranceResult(scored, prediction.confidence, nats, tally))
    return results


def _nats(
    members: Sequence[Member], examples: Sequence[Example], outputs: Sequence[Outputs]
) -> float | None:
    """Return the reference's negative log likelihood under the mixture of draws and members."""
    by_member = []
    for (model, _, _), example, (log_probs, _) in zip(members, examples, outputs, strict=True):
        if not model.can_emit(example):
            return None
        by_member.append(averaged(model.log_likelihoods(log_probs, model.labels(example))))
    return -float(averaged(np.array(by_member)))


def _units(results: list[_UtteranceResult], whole_tally: np.ndarray) -> list[Unit]:
    """Return the units of a confidence interval: speakers if enough, or else utterances."""
    speakers = {one.scored.speaker for one in results}
    if "" in speakers or len(speakers) < LEAST_SPEAKERS:
        return [_summed(one.scored.id, [one], whole_tally) for one in results]
    by_speaker = defaultdict(list)
    for one in results:
        by_speaker[one.scored.speaker].append(one)
    return [_summed(name, by_speaker[name], whole_tally) for name in sorted(by_speaker)]


def _summed(name: str, results: list[_UtteranceResult], whole_tally: np.ndarray) -> Unit:
    tally = np.sum([one.tally for one in results], axis=0)
    return Unit(
        name=name,
        speaker=results[0].scored.speaker,
        labels=sum(len(one.scored.reference) for one in results),
        errors=sum(one.scored.errors for one in results),
        nats=sum(one.nats or 0 for one in results),
        nll_labels=sum(len(one.scored.reference) for one in results if one.nats is not None),
        decoded=sum(len(one.scored.hypothesis) for one in results),
        miscalibration=calibration.share_of_gap(tally, whole_tally),
    )
