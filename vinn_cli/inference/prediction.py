"""Predicting phones, with spans and confidences, from the mean weights, draws or an ensemble."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch

from vinn_cli.decoding.ctc import Labels
from vinn_cli.decoding.label_spans import peaks, spans_of
from vinn_cli.decoding.voting import consensus, voted
from vinn_cli.model.learner import Draws
from vinn_cli.model.model import Model
from vinn_cli.networks.ctc import ctc_loss, frames_needed

_VALUES_AT_ONCE = 20_000_000  # bounds the memory of many draws; results do not depend on it


class Outputs(NamedTuple):
    """One model's outputs for one utterance."""

    log_probs: np.ndarray  # [draws, frames, outputs]
    decoded: list[Labels]  # by each draw

    @classmethod
    def of(cls, logits: np.ndarray, decode: Callable[[np.ndarray], Labels]) -> Self:
        return cls(normalised(logits), [decode(draw) for draw in logits])


class Prediction(NamedTuple):
    phones: list[str]
    spans: np.ndarray  # each phone's first output frame and the one after its last
    confidences: np.ndarray  # one for each phone
    confidence: float  # for the whole utterance


def drawn_logits(
    models: Draws | list[Model], features: Sequence[np.ndarray], outputs: int
) -> Iterator[np.ndarray]:
    """Yield [draws, frames, outputs] for each utterance. All utterances get the same draws."""
    values_a_frame = outputs * len(models) + features[0].shape[1]
    for chunk in _chunks(features, _VALUES_AT_ONCE // values_a_frame):
        each, inputs = [], None
        for model in models:
            if inputs is None:  # the draws share their inputs, so a chunk is normalised once
                inputs = replace(model.inputs)
                inputs.remember(chunk if len(models) > 1 else [])
            each.append(list(replace(model, inputs=inputs).logits(chunk)))
        yield from map(np.stack, zip(*each, strict=True))


def _chunks(features: Sequence[np.ndarray], most_frames: int) -> Iterator[Sequence[np.ndarray]]:
    """Cut the utterances into as few chunks as fit, because each chunk draws the weights again."""
    first = frames = 0
    for index, utterance in enumerate(features):
        if index > first and frames + len(utterance) > most_frames:
            yield features[first:index]
            first, frames = index, 0
        frames += len(utterance)
    yield features[first:]


def normalised(logits: np.ndarray) -> np.ndarray:
    """Return log probabilities. SciPy's `log_softmax` takes several times as long."""
    return torch.from_numpy(logits).log_softmax(dim=-1).numpy()


def averaged(log_probs: np.ndarray) -> np.ndarray:
    """Return the log of the mean probability over the first axis."""
    if len(log_probs) == 1:
        return log_probs[0]
    total = torch.from_numpy(log_probs).logsumexp(dim=0).numpy()
    return total - np.log(len(log_probs), dtype=log_probs.dtype)


def predict(alphabet: Sequence[str], members: Sequence[Outputs]) -> Prediction:
    """Combine the hypotheses of all members and draws into one prediction.

    Models put their spikes on different frames, so their hypotheses are combined, and not their
    frames. The spans refer to the frames of the member that has the most.

    Every method has the same confidence in an utterance: the mean confidence of its phones, times
    the agreement between the hypotheses. A single hypothesis has an agreement of 1.
    """
    decoded = [labels for member in members for labels in member.decoded]
    nearest, agreement = consensus(decoded, partial(_log_likelihood, members))
    members = sorted(members, key=lambda member: -member.log_probs.shape[1])
    labels = voted(nearest, decoded)
    if not _fit_in(labels, members[0]):
        labels = nearest
    spans, by_member = [], []
    for member in members:
        if _fit_in(labels, member):
            spans.append(spans_of(labels, averaged(member.log_probs)))
            by_draw = np.exp(peaks(labels, spans[-1], member.log_probs))
            by_member.append(by_draw.mean(axis=0, dtype=np.float64))
    confidences = np.sum(by_member, axis=0) / len(members)
    # Draws can agree on silence or noise, which says nothing for their phones.
    confidence = agreement * float(confidences.mean()) if labels else 0.0
    return Prediction([alphabet[label - 1] for label in labels], spans[0], confidences, confidence)


def _log_likelihood(members: Sequence[Outputs], labels: Labels) -> float:
    """Return the labels' log probability, averaged over each member's draws and then members."""
    wanted, by_member = [np.array(labels, np.int64)], []
    for member in members:
        by_draw = [-ctc_loss([draw], wanted).item() for draw in torch.from_numpy(member.log_probs)]
        by_member.append(averaged(np.array(by_draw)))
    return float(averaged(np.array(by_member)))


def _fit_in(labels: Labels, member: Outputs) -> bool:
    frames = member.log_probs.shape[1]
    # A blank between each two labels is the most that they need, and is quicker to count.
    return 2 * len(labels) <= frames or frames_needed(np.array(labels)) <= frames
