"""The output of `vinn align`, as tiers, lines of text, CTM or JSON."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from vinn_cli.alignment.text.passages import Passage, Script, kind_named_by
from vinn_cli.annotations.tiers import Label, Tier, without_overlaps
from vinn_cli.commands.annotating import ctm_line, ctm_names
from vinn_cli.utils.spreadsheet import line_text

if TYPE_CHECKING:
    from vinn_cli.alignment.aligner import AlignedPhone, Alignment
    from vinn_cli.alignment.scripts import Aligned

_LOW_SCORE = 0.5  # below this score, a tier also shows the competing phone


def tiers_of(aligned: "list[Aligned]", script: Script, layout: str | None) -> list[Tier]:
    """Return a set of tiers for each speaker, and further sets where their passages overlap."""

    def speaker_of(passage: Passage) -> str:
        is_a_name = layout == "mfa" and not kind_named_by(passage.tier)
        return passage.speaker or (passage.tier if is_a_name else "")

    lanes: dict[str, list[list[Alignment]]] = {speaker_of(one): [] for one in script.passages}
    for passage, alignment in aligned:
        own, start = lanes[speaker_of(passage)], _extent(alignment).start
        if lane := next((lane for lane in own if _extent(lane[-1]).end <= start), None):
            lane.append(alignment)
        else:
            own.append([alignment])
    tiers = []
    for speaker, own in lanes.items():
        for number, lane in enumerate(own, start=1):
            owner = speaker if number == 1 else f"{speaker}#{number}"
            if layout == "mfa":
                prefix, suffix, labels = f"{owner} - " if owner else "", "", _mfa_labels(lane)
            else:
                prefix, suffix, labels = "", f"@{owner}" if owner else "", _usual_labels(lane)
            tiers += [
                without_overlaps(Tier(prefix + name + suffix, found, speaker))
                for name, found in labels.items()
            ]
    return tiers


def _extent(alignment: "Alignment") -> Label:
    """Return the time from the first phone or note to the last."""
    kinds = [timed for timed in (alignment.phones, alignment.words) if timed]
    return Label(min(one[0].start for one in kinds), max(one[-1].end for one in kinds), "")


def _usual_labels(lane: "list[Alignment]") -> dict[str, list[Label]]:
    labels: dict[str, list[Label]] = {"words": [], "phones": [], "scores": [], "untranscribed": []}
    for alignment in lane:
        labels["words"] += [Label(word.start, word.end, word.word) for word in alignment.words]
        for phone, is_heard in zip(alignment.phones, alignment.are_heard(), strict=True):
            labels["phones"].append(Label(phone.start, phone.end, phone.phone))
            labels["scores"].append(Label(phone.start, phone.end, _score_text(phone, is_heard)))
        labels["untranscribed"] += [Label(*one, "speech") for one in alignment.untranscribed]
    return {name: found for name, found in labels.items() if found}


def _mfa_labels(lane: "list[Alignment]") -> dict[str, list[Label]]:
    """Return the words and the phones. As every word must have a phone, a note gets `spn`."""
    words = [word for alignment in lane for word in alignment.words if word.end > word.start]
    phones = [Label(one.start, one.end, one.phone) for each in lane for one in each.phones]
    noises = [Label(word.start, word.end, "spn") for word in words if word.note]
    return {
        "words": [Label(word.start, word.end, word.word) for word in words],
        "phones": sorted(phones + noises),
    }


def _score_text(phone: "AlignedPhone", is_heard: bool) -> str:
    rival = f" {phone.rival}" if phone.rival and phone.score < _LOW_SCORE else ""
    return f"{phone.score:.2f}{rival}{' (heard)' if is_heard else ''}"


class Printer:
    def __init__(self, format_name: str, recordings: Iterable[str]) -> None:
        self._format, self._recordings = format_name, list(recordings)
        self._ctm_names = ctm_names(self._recordings) if format_name == "ctm" else {}
        self._records: list[dict[str, Any]] = []

    def in_order(self) -> list[str]:
        return list(self._ctm_names or self._recordings)

    def add(self, name: str, aligned: "list[Aligned]", script: Script) -> None:
        if script.original and (start := script.original.clock.earliest):  # as an excerpt has it
            aligned = [one._replace(alignment=one.alignment.later_by(start)) for one in aligned]
        if self._format == "ctm":
            self._print_ctm(name, aligned)
            return
        for passage, alignment in aligned:
            if self._format == "json":
                parts = {k: [one._asdict() for one in v] for k, v in alignment._asdict().items()}
                channel = None if passage.source.channel is None else passage.source.channel + 1
                about = {"path": name, "speaker": passage.speaker or None, "channel": channel}
                self._records.append(about | parts)
            else:
                _print_lines(name, alignment)

    def _print_ctm(self, name: str, aligned: "list[Aligned]") -> None:
        """Print a recording's lines by channel and then by time, as sclite needs them."""
        phones = [
            ((passage.source.channel or 0) + 1, phone)
            for passage, alignment in aligned
            for phone in alignment.phones
        ]
        for channel, phone in sorted(phones, key=lambda pair: (pair[0], pair[1].start)):
            print(ctm_line(self._ctm_names[name], channel, phone.phone, phone[1:4]))

    def finish(self) -> None:
        if self._format == "json":
            print(json.dumps(self._records, indent=1, allow_nan=False))


def _print_lines(name: str, alignment: "Alignment") -> None:
    word_at = {word.start: word.word for word in alignment.words if not word.note}
    for phone, start, end, score, rival in alignment.phones:
        fields = name, f"{start:.3f}", f"{end:.3f}", phone, f"{score:.3f}", rival or ""
        print(line_text([*fields, word_at.get(start, "")]))
