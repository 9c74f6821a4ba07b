"""Choosing among a file's tiers, and joining their labels into utterances, in any format."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vinn_cli.phones.spelling import visible
from vinn_cli.utils.errors import UserError

_PAUSE_LABELS = {"", "sil", "sp", "pau", "<sil>", "[sil]", "<p:>", "<p>", "<eps>", "h#", "#", "_"}
# These are in seconds.
_LEAST_PAUSE = 0.15  # a longer gap may be speech that nobody has labelled
_MARGIN = 0.1  # of a pause, on each side of joined labels
_LONGEST_JOINED = 15
_BRIEF = 0.25  # an interval this short holds a few phones, and is no utterance


class Label(NamedTuple):
    start: float
    end: float
    text: str

    def later_by(self, seconds: float) -> "Label":
        if not seconds:
            return self
        return Label(round(self.start + seconds, 3), round(self.end + seconds, 3), self.text)


class Tier(NamedTuple):
    name: str
    labels: list[Label]  # in order, and none of them empty
    participant: str = ""


class Link(NamedTuple):
    """A recording that an ELAN file names."""

    places: list[Path]  # where it may be
    offset: float  # the time in the recording at which the file's times start


class Annotation(NamedTuple):
    tiers: list[Tier]  # a point is a label of no length
    links: Sequence[Link] = ()
    start: float = 0  # these two are a TextGrid's own
    end: float = 0


def later_by(seconds: float, tier: Tier, earliest: float = 0) -> Tier:
    """Shift a tier in time. A label that would fall before `earliest` is kept, just after it."""
    if not seconds:
        return tier
    labels = []
    for label in tier.labels:
        start, end, text = label.later_by(seconds)
        if label.start >= 0 and start < earliest:
            start, end = earliest, max(end, round(earliest + 0.001 * (end > start), 3), earliest)
            earliest = end
        labels.append(Label(start, end, text))
    return tier._replace(labels=labels)


def has_points(tier: Tier) -> bool:
    return bool(tier.labels) and all(label.end <= label.start for label in tier.labels)


def without_overlaps(tier: Tier) -> Tier:
    """Return the tier with labels that follow each other, and that each last a millisecond or more.

    A label that is too short takes its time from the next one.
    """
    labels: list[Label] = []
    for start, end, text in tier.labels:
        start = max(start, labels[-1].end) if labels else start
        labels.append(Label(start, end if end > start else round(start + 0.001, 6), text))
    return tier._replace(labels=labels)


def labels_of(intervals: Sequence[tuple[float, float, str]]) -> list[Label]:
    labels = [Label(start, end, " ".join(visible(text).split())) for start, end, text in intervals]
    return sorted(label for label in labels if label.text)


def tiers_called(names: str, tiers: list[Tier]) -> list[tuple[Tier, str]]:
    """Return the tiers with these comma-separated names, each with its speaker if known.

    Where several names are given, they are taken as the names of speakers.
    """
    wanted, found = [name.strip() for name in names.split(",")], []
    for tier in tiers:
        if tier.name.strip().casefold() == names.strip().casefold():
            found.append((tier, tier.participant))
            continue
        for name in map(re.escape, wanted):
            # ELAN's users write `phones@A`, and the Montreal Forced Aligner writes `A - phones`.
            if match := re.fullmatch(rf"(?i){name}@(.+)|(.+) - {name}|({name})", tier.name.strip()):
                found.append((tier, tier.participant or match[match.lastindex or 0]))
    return found


def tiers_with_intervals(tiers: list[Tier]) -> list[Tier]:
    return [tier for tier in tiers if tier.labels and not has_points(tier)]


def chosen_tiers(
    tiers: list[Tier], names: str | None, usual: Sequence[str]
) -> list[tuple[Tier, str]]:
    """Return the tiers in `names`, or else the first usual name's, or else the only tier."""
    for name in [names] if names else usual:
        if found := tiers_called(name, tiers):
            return found
    timed = tiers_with_intervals(tiers)
    if not names and len(timed) <= 1:
        return [(tier, tier.participant) for tier in timed]
    others = ", ".join(tier.name for tier in tiers) or "none"
    raise UserError(f"no tier is called {names or ' or '.join(usual)}; its tiers: {others}")


def utterances_in(tier: Tier, seconds: float) -> list[Label]:
    """Return a tier's utterances. Single phones or words are joined, up to each pause.

    `seconds` is the recording's length.
    """
    labels = [label for label in tier.labels if label.text.lower() not in _PAUSE_LABELS]
    if any(label.end <= label.start for label in labels):
        raise UserError(f"the tier {tier.name} has points, and its labels need intervals")
    if _are_utterances(labels):
        return labels
    runs: list[list[Label]] = []
    for label in labels:
        if runs and label.start - runs[-1][-1].end < _LEAST_PAUSE:
            runs[-1].append(label)
        else:
            runs.append([label])
    joined = [
        Label(part[0].start, part[-1].end, " ".join(label.text for label in part))
        for run in runs
        for part in _short_parts(run)
    ]
    if not joined:
        return []
    middles = [(one.end + following.start) / 2 for one, following in itertools.pairwise(joined)]
    limits = itertools.pairwise([0.0, *middles, max(seconds, joined[-1].end)])
    return [
        Label(round(max(first, start - _MARGIN), 6), round(min(last, end + _MARGIN), 6), text)
        for (start, end, text), (first, last) in zip(joined, limits, strict=True)
    ]


def _are_utterances(labels: list[Label]) -> bool:
    """Return whether the labels are already whole utterances.

    A correction may put two phones in one interval, so most of the time must lie in intervals that
    hold several items.
    """
    lengths = [(end - start, " " in text) for start, end, text in labels]
    of_several = sum(
        seconds for seconds, has_several in lengths if has_several and seconds > _BRIEF
    )
    return 2 * of_several > sum(seconds for seconds, _ in lengths)


def _short_parts(run: list[Label]) -> list[list[Label]]:
    """Cut at the widest gap in its middle half, until each part is short."""
    if len(run) == 1 or run[-1].end - run[0].start <= _LONGEST_JOINED:
        return [run]

    def merit(cut: int) -> tuple[float, float]:
        return round(run[cut].start - run[cut - 1].end, 3), -abs(cut - len(run) / 2)

    cut = max(range(max(1, len(run) // 4), 3 * len(run) // 4 + 1), key=merit)
    return _short_parts(run[:cut]) + _short_parts(run[cut:])
