"""Trials on Tusom2021, which has single words of East Tusom with linguists' IPA.

Its training part helped to choose the limits of a misfit, so its test part is reported by itself.

Usage: python -m recipes.alignment.tusom TUSOM_DATA_DIR >results/alignment/tusom.csv
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from recipes.alignment.encoded import Encoded
from recipes.alignment.figures import Figures, percent, print_figures
from vinn_cli.alignment.aligner import Alignment
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.utils.errors import UserError


class Word(NamedTuple):
    ipa: str  # with its tone letters
    toneless: str
    encoded: Encoded


def words_of(root: Path, part: str) -> list[Word]:
    entries = yaml.safe_load((root / f"{part}.yml").read_text(encoding="utf-8"))
    return [
        Word(entry["tone_letters"], entry["no_tones"], Encoded(*read_audio(Source(path))[:2]))
        for name, entry in sorted(entries.items())
        for path in [root / "wav" / name]
    ]


def mismatched(words: list[Word]) -> list[Word]:
    """Give each recording the IPA of a random other word, which differs in more than its tones."""
    random, changed = np.random.default_rng(0), []
    for word in words:
        others = [other for other in words if other.toneless != word.toneless]
        changed.append(others[random.integers(len(others))]._replace(encoded=word.encoded))
    return changed


def figures(name: str, words: list[Word]) -> Figures:
    yield f"{name}: words", len(words)
    for kind, given in {"own": words, "another word's": mismatched(words)}.items():
        found = [alignment for alignment in map(_aligned, given) if alignment]
        yield f"{name}, with {kind} IPA: aligned, %", 100 * len(found) / len(words)
        yield f"{name}, with {kind} IPA: flagged, %", percent([bool(a.misfits) for a in found])
        omits = [bool(alignment.untranscribed) for alignment in found]
        yield f"{name}, with {kind} IPA: with untranscribed speech, %", percent(omits)


def _aligned(word: Word) -> Alignment | None:
    """Return None unless every phone that was written has been aligned."""
    try:
        alignment = word.encoded.aligned(word.ipa, "phones")
    except UserError:
        return None
    return alignment if all(one.known for one in alignment.words) else None


def main(root: str) -> None:
    parts = {part: words_of(Path(root), part) for part in ("train", "dev", "test")}
    everything = [word for words in parts.values() for word in words]
    print_figures(figures("test", parts["test"]), figures("all", everything))


if __name__ == "__main__":
    main(*sys.argv[1:])
