"""The CTC graph of a transcript, with wildcards, and the Viterbi search through it.

A wildcard is one more label. Its score in a frame is the blank's, or the best phone's less a
penalty, whichever is greater. It stands for an unknown word, a note, or speech that the text omits.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vinn_cli.alignment.transcript import Pronunciation, Role, Segment, Token


class Costs(NamedTuple):
    """Penalties in nats, which were chosen on validation speech (recipes/alignment/tune.py)."""

    # These two are for each frame in which a wildcard takes a phone. If they were equal, an unknown
    # word could take omitted speech as well, and pull its neighbour along.
    wildcard: float = 1  # of an unknown word or a note
    omitted_phone: float = 0.5
    omission_between_sentences: float = 48  # for each stretch of speech that the text omits
    omission_in_a_sentence: float = 96
    other_form: float = 32  # for a number that is said in none of its known forms
    optional_word: float = 3  # for saying what looks like a speaker's name


class Origin(enum.Enum):
    """Where the phone of a spike comes from."""

    GIVEN = enum.auto()  # the transcript, or its lexicon
    UNKNOWN = enum.auto()  # the model heard it in the place of an unknown word
    NOTE = enum.auto()
    OMITTED = enum.auto()  # the model heard it before the token, and the text has nothing for it


class Spike(NamedTuple):
    """One of the model's phones on the best path."""

    output: int
    first: int  # its first frame
    last: int  # the frame after its last
    token: int
    origin: Origin
    segment: Segment | None = None  # the given phone that begins with this spike


class _State(NamedTuple):
    column: int  # an output of the model, or one of the wildcards' columns
    token: int
    origin: Origin | None = None  # a blank has none
    segment: Segment | None = None


_BLANK, _ANY_PHONE, _ANYTHING, _OMITTED = 0, -3, -2, -1
_MOST_SKIPPED_STATES = 32  # keeps the edges few, where many tokens in a row may be skipped


def likeliest_spikes(
    tokens: Sequence[Token], log_probs: np.ndarray, costs: Costs, ends_sentence: bool = True
) -> list[Spike] | None:
    """Return the phones of the likeliest path, or None if the tokens do not fit in the frames."""
    graph = _Graph(tokens, costs, ends_sentence)
    blank, best_phone = log_probs[:, 0], log_probs[:, 1:].max(axis=1)
    any_phone, omitted = best_phone - costs.wildcard, best_phone - costs.omitted_phone
    wildcards = np.c_[any_phone, np.maximum(any_phone, blank), np.maximum(omitted, blank)]
    path = graph.search(np.c_[log_probs, wildcards])
    return None if path is None else _spikes_along([graph.states[s] for s in path], log_probs)


class _Graph:
    """Each state takes one frame or more. An "exit" is a state that what comes next may follow."""

    def __init__(self, tokens: Sequence[Token], costs: Costs, ends_sentence: bool) -> None:
        self._costs = costs
        self.states = [_State(_BLANK, 0)]  # the path is here before the first frame
        self._sources, self._edge_costs, self._first_edges = [0], [0.0], [0]
        exits = [0]
        for place, token in enumerate(tokens):
            exits = self._gap(exits, place, token.starts_sentence)
            exits = self._token(exits, place, token)
        self._exits = self._gap(exits, len(tokens), ends_sentence)

    def _add(self, state: _State, sources: list[int], cost: float = 0) -> int:
        if state.column > 0:  # CTC needs a blank between two equal labels
            sources = [source for source in sources if self.states[source].column != state.column]
        self._first_edges.append(len(self._sources))
        self._sources += [len(self.states), *sources]
        self._edge_costs += [0, *[cost] * len(sources)]
        self.states.append(state)
        return len(self.states) - 1

    def _blank(self, exits: list[int], place: int) -> list[int]:
        return [*exits, self._add(_State(_BLANK, place), exits)]

    def _gap(self, exits: list[int], place: int, is_between_sentences: bool) -> list[int]:
        costs = self._costs
        cost = (
            costs.omission_between_sentences
            if is_between_sentences
            else costs.omission_in_a_sentence
        )
        omitted = self._add(_State(_OMITTED, place, Origin.OMITTED), exits, cost)
        return [*self._blank(exits, place), omitted]

    def _token(self, entries: list[int], place: int, token: Token) -> list[int]:
        exits = []
        for form in token.forms:
            cost = self._costs.optional_word if token.role is Role.OPTIONAL else 0
            ends = entries
            for number, pronunciations in enumerate(form):
                starts = self._blank(ends, place) if number else ends
                ends = [self._phones(starts, place, one, cost) for one in pronunciations]
                cost = 0
            exits += ends
        if token.role is Role.UNKNOWN:
            cost = self._costs.other_form if token.forms else 0
            first = self._add(_State(_ANY_PHONE, place, Origin.UNKNOWN), entries, cost)
            exits += [first, self._add(_State(_ANYTHING, place, Origin.UNKNOWN), [first])]
        if token.role is Role.NOTE:
            exits.append(self._add(_State(_ANYTHING, place, Origin.NOTE), entries))
        if token.role in (Role.NOTE, Role.OPTIONAL):
            exits = entries[-_MOST_SKIPPED_STATES:] + exits
        return exits

    def _phones(self, entries: list[int], place: int, phones: Pronunciation, cost: float) -> int:
        """Add one pronunciation, and return its last state."""
        first, *others = (
            _State(output, place, Origin.GIVEN, None if number else segment)
            for segment in phones
            for number, output in enumerate(segment.outputs)
        )
        last = self._add(first, entries, cost)
        for state in others:
            last = self._add(state, self._blank([last], place))
        return last

    def search(self, scores: np.ndarray) -> list[int] | None:
        """Return the state of each frame on the likeliest path, given [frames, columns]."""
        sources, costs = np.array(self._sources), np.array(self._edge_costs, scores.dtype)
        first_edges = np.array(self._first_edges)
        best = np.full((len(scores) + 1, len(self.states)), -np.inf, scores.dtype)
        best[0, 0] = 0
        columns = np.array([state.column for state in self.states])
        for frame, row in enumerate(scores):
            arriving = np.maximum.reduceat(best[frame][sources] - costs, first_edges)
            np.add(arriving, row[columns], out=best[frame + 1])
        path = [max(self._exits, key=best[-1].__getitem__)]
        if best[-1, path[0]] == -np.inf:
            return None
        bounds = [*self._first_edges, len(sources)]
        for earlier in best[-2:0:-1]:
            edges = slice(bounds[path[-1]], bounds[path[-1] + 1])
            path.append(sources[edges][(earlier[sources[edges]] - costs[edges]).argmax()])
        return path[::-1]


def _spikes_along(states: list[_State], log_probs: np.ndarray) -> list[Spike]:
    """Return the path's phones. Those of a wildcard are the likeliest ones in its frames."""
    heard, best_phones = log_probs.argmax(axis=1), log_probs[:, 1:].argmax(axis=1) + 1
    spikes: list[Spike] = []
    for frame, (column, token, origin, segment) in enumerate(states):
        output = column if column >= 0 else (best_phones if column == _ANY_PHONE else heard)[frame]
        if origin is None or output == _BLANK:
            continue
        spike = Spike(int(output), frame, frame + 1, token, origin, segment)
        if spikes and spikes[-1] == spike._replace(first=spikes[-1].first, last=frame):
            spike = spike._replace(first=spikes.pop().first)  # it goes on from the last frame
        spikes.append(spike)
    return spikes
