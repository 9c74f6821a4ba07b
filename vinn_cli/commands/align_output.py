"""The output of `vinn align`, as tiers, lines of text, CTM or JSON."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from vinn_cli.alignment.passages import Passage
from vinn_cli.annotations.tiers import Label, Tier
from vinn_cli.commands.annotating import ctm_line, ctm_names
from vinn_cli.utils.spreadsheet import line_text

if TYPE_CHECKING:
    from vinn_cli.alignment.aligner import AlignedPhone, Alignment

_LOW_SCORE = 0.5  # below this score, a tier also shows the competing phone


class Aligned(NamedTuple):
    passage: Passage
    alignment: "Alignment"


def tiers_of(aligned: list[Aligned]) -> list[Tier]:
    """Return a set of tiers for each speaker, and further sets where their passages overlap."""
    lanes: dict[str, list[list[Alignment]]] = defaultdict(list)
    for passage, alignment in aligned:
        speaker_lanes, start = lanes[passage.speaker], alignment.phones[0].start
        if lane := next((lane for lane in speaker_lanes if lane[-1].phones[-1].end <= start), None):
            lane.append(alignment)
        else:
            speaker_lanes.append([alignment])
    tiers = []
    for speaker, speaker_lanes in lanes.items():
        for number, lane in enumerate(speaker_lanes, start=1):
            words = [word for alignment in lane for word in alignment.words]
            phones = [phone for alignment in lane for phone in alignment.phones]
            labels = {
                "words": [Label(word.start, word.end, word.word) for word in words],
                "phones": [Label(phone.start, phone.end, phone.phone) for phone in phones],
                "scores": [Label(phone.start, phone.end, _score_text(phone)) for phone in phones],
            }
            owner = speaker if number == 1 else f"{speaker}#{number}"
            suffix = f"@{owner}" if owner else ""
            tiers += [
                Tier(name + suffix, found, speaker) for name, found in labels.items() if found
            ]
    return tiers


def _score_text(phone: "AlignedPhone") -> str:
    rival = f" {phone.rival}" if phone.rival and phone.score < _LOW_SCORE else ""
    return f"{phone.score:.2f}{rival}"


class Printer:
    def __init__(self, format_name: str, recordings: Iterable[str]) -> None:
        self._format, self._recordings = format_name, list(recordings)
        self._ctm_names = ctm_names(self._recordings) if format_name == "ctm" else {}
        self._records: list[dict[str, Any]] = []

    def in_order(self) -> list[str]:
        return list(self._ctm_names or self._recordings)

    def add(self, name: str, aligned: list[Aligned]) -> None:
        if self._format == "ctm":
            self._print_ctm(name, aligned)
            return
        for passage, alignment in aligned:
            if self._format == "json":
                parts = {k: [one._asdict() for one in v] for k, v in alignment._asdict().items()}
                self._records.append({"path": name, "speaker": passage.speaker or None} | parts)
            else:
                _print_lines(name, alignment)

    def _print_ctm(self, name: str, aligned: list[Aligned]) -> None:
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
    word_at = {word.start: word.word for word in alignment.words}
    for phone, start, end, score, rival in alignment.phones:
        fields = name, f"{start:.3f}", f"{end:.3f}", phone, f"{score:.3f}", rival or ""
        print(line_text([*fields, word_at.get(start, "")]))
