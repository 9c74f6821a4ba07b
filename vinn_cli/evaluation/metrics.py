"""Computes the metrics of a model or an ensemble: error, likelihood, calibration and ranking."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.data.prepared import Example
from vinn_cli.decoding import calibration, ranking
from vinn_cli.decoding.error_rate import Scored, score, totals
from vinn_cli.inference.prediction import Outputs, averaged, drawn_logits, predict
from vinn_cli.model import scoring
from vinn_cli.model.learner import Draws
from vinn_cli.model.model import Model
from vinn_cli.phones.phone_map import PhoneMap
from vinn_cli.runs.scorings import LEAST_SPEAKERS, Unit, Utterances

_STORED_DECIMALS = 5  # of an utterance's confidence


class Member(NamedTuple):
    """One model of an ensemble, or the only one."""

    model: Model
    draws: Draws | list[Model]
    examples: Sequence[Example]  # with its own features


class Assessment(NamedTuple):
    figures: dict[str, Any]
    reliability: list[calibration.Bin]
    units: list[Unit]
    utterances: Utterances
    rows: list[dict[str, Any]]  # of the table that has a line for each utterance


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
    by_unit = _by_unit(results)
    utterances = _stored([own for _, own in by_unit])
    confidences = [one.confidence for one in results]
    figures = {
        "utterances": len(results),
        "labels": whole.labels,
        **totals(scores),
        "nll": whole.nats / whole.nll_labels if whole.nll_labels else None,
        "nll_labels": whole.nll_labels,
        "nll_share": whole.nll_labels / whole.labels,
        "ece": calibration.calibration_error(bins),
        "aurc": _aurc(utterances),
        "speakers": len({scored.speaker for scored in scores} - {""}) or None,
        "passes": sum(len(member.draws) for member in members),
        **calibration.confidence_ranking(scores, confidences),
    }
    units = [_summed(name, own, tally) for name, own in by_unit]
    return Assessment(figures, bins, units, utterances, scoring.utterance_rows(scores, confidences))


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


def _by_unit(results: list[_UtteranceResult]) -> list[tuple[str, list[_UtteranceResult]]]:
    """Return the units of a confidence interval: speakers if enough, or else utterances."""
    speakers = {one.scored.speaker for one in results}
    if "" in speakers or len(speakers) < LEAST_SPEAKERS:
        return [(one.scored.id, [one]) for one in results]
    by_speaker = defaultdict(list)
    for one in results:
        by_speaker[one.scored.speaker].append(one)
    return [(name, by_speaker[name]) for name in sorted(by_speaker)]


def _stored(units: list[list[_UtteranceResult]]) -> Utterances:
    results = [one for unit in units for one in unit]
    return Utterances(
        per_unit=[len(unit) for unit in units],
        confidences=[round(one.confidence, _STORED_DECIMALS) for one in results],
        errors=[one.scored.errors for one in results],
        labels=[len(one.scored.reference) for one in results],
    )


def _aurc(stored: Utterances) -> float:
    """Return the AURC from the stored confidences, so that a report arrives at the same figure."""
    confidences, errors, labels = map(np.array, (stored.confidences, stored.errors, stored.labels))
    return ranking.aurc(confidences, errors, labels, np.ones((len(labels), 1))).item()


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
