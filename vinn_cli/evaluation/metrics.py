"""Computes the metrics of a model or an ensemble: error, likelihood, calibration and ranking."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vinn_cli.data.corpus import Utterance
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


class _Decoded(NamedTuple):
    """What one member made of one utterance."""

    outputs: Outputs
    log_likelihood: float | None  # of the reference, under the mixture of its draws


class _UtteranceResult(NamedTuple):
    scored: Scored
    confidence: float
    nats: float | None  # None where the true phones cannot be emitted
    tally: np.ndarray


def assess(
    members: Sequence[Member], phone_map: PhoneMap, each_too: bool = False
) -> list[Assessment]:
    """Decode the examples, and return the metrics of the members as one model.

    With `each_too`, those of each member alone follow, and they cost no more passes of a network.
    The references have already been through `phone_map`, and it is applied here to the hypotheses.
    """
    alone = [slice(place, place + 1) for place in range(len(members))] if each_too else []
    groups, alphabet = [slice(None), *alone], members[0].model.alphabet
    by_utterance = zip(*(_decoded(member, phone_map) for member in members), strict=True)
    results = [
        [_scored(example.utterance, decoded[group], alphabet, phone_map) for group in groups]
        for example, decoded in zip(members[0].examples, by_utterance, strict=True)
    ]
    return [
        _assessment([own[place] for own in results], sum(len(m.draws) for m in members[group]))
        for place, group in enumerate(groups)
    ]


def _assessment(results: list[_UtteranceResult], passes: int) -> Assessment:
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
        "passes": passes,
        **calibration.confidence_ranking(scores, confidences),
    }
    units = [_summed(name, own, tally) for name, own in by_unit]
    return Assessment(figures, bins, units, utterances, scoring.utterance_rows(scores, confidences))


def _decoded(member: Member, phone_map: PhoneMap) -> Iterator[_Decoded]:
    model, draws, examples = member
    # The likelihood is over the model's own classes, so it is undefined once they are mapped.
    has_likelihood, decode = phone_map.keys().isdisjoint(model.alphabet), model.decoder()
    all_logits = drawn_logits(draws, scoring.features_of(examples), len(model.alphabet) + 1)
    for example, logits in zip(examples, all_logits, strict=True):
        outputs, log_likelihood = Outputs.of(logits, decode), None
        if has_likelihood and model.can_emit(example):
            by_draw = model.log_likelihoods(outputs.log_probs, model.labels(example))
            log_likelihood = float(averaged(by_draw))
        yield _Decoded(outputs, log_likelihood)


def _scored(
    utterance: Utterance, members: Sequence[_Decoded], alphabet: Sequence[str], phone_map: PhoneMap
) -> _UtteranceResult:
    prediction = predict(alphabet, [member.outputs for member in members])
    mapped = [phone_map.get(phone, (phone,)) for phone in prediction.phones]
    hypothesis = [phone for phones in mapped for phone in phones]
    confidences = prediction.confidences.repeat([len(phones) for phones in mapped])
    scored = score(utterance.id, utterance.phones, hypothesis, utterance.speaker)
    log_likelihoods = [member.log_likelihood for member in members]
    nats = None if None in log_likelihoods else -float(averaged(np.array(log_likelihoods)))
    tally = calibration.tallied(confidences, calibration.are_right(scored))
    return _UtteranceResult(scored, prediction.confidence, nats, tally)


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
    return ranking.aurc(*stored.columns(), np.ones((len(stored.labels), 1))).item()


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
