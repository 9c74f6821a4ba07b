"""Predicting phones, with spans and confidences, from the mean weights, draws or an ensemble."""

from collections.abc import Callable, Iterator, Sequence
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
    together = max(1, _VALUES_AT_ONCE // (max(map(len, features)) * outputs * len(models)))
    for first in range(0, len(features), together):
        each = [list(model.logits(features[first : first + together])) for model in models]
        yield from map(np.stack, zip(*each, strict=True))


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
