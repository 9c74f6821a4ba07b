"""Praat's TextGrid files and ELAN's .eaf files, as tiers of labelled intervals."""

from pathlib import Path

from vinn_cli.speech.annotations import elan, textgrid
from vinn_cli.speech.annotations.tiers import Annotation

SUFFIXES = {"textgrid": ".TextGrid", "eaf": ".eaf"}


def is_annotation(path: Path) -> bool:
    return path.suffix.lower() in (".textgrid", ".eaf")


def read_annotation(path: Path) -> Annotation:
    return elan.read(path) if path.suffix.lower() == ".eaf" else textgrid.read(path)
