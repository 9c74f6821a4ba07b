"""Praat's TextGrid files and ELAN's .eaf files, as tiers of labelled intervals."""

from pathlib import Path

from vinn_cli.annotations import elan, textgrid
from vinn_cli.annotations.tiers import Annotation, Tier

SUFFIXES = {"textgrid": ".TextGrid", "eaf": ".eaf"}


def is_annotation(path: Path) -> bool:
    return path.suffix.lower() in (".textgrid", ".eaf")


def is_eaf(path: Path) -> bool:
    return path.suffix.lower() == ".eaf"


def read_annotation(path: Path) -> Annotation:
    """Read a file. Its labels and times are as stored, and `in_recording` translates them."""
    return elan.read(path) if is_eaf(path) else textgrid.read(path)


def content_for(
    path: Path, tiers: list[Tier], recording: Path, end: float, zero: float = 0
) -> bytes:
    """Return the bytes of a file that will be saved at this path.

    `zero` and `end` are the file's times at the recording's start and end.
    """
    if is_eaf(path):
        return elan.content(tiers, recording, path.parent, offset=-zero)
    return textgrid.content(tiers, end, start=zero)


def outline_of(path: Path, content: bytes) -> str:
    """Return all that a person could change in a file, and nothing that saving it changes."""
    return elan.outline(content) if is_eaf(path) else textgrid.outline(content)
