"""Two conventions of Praat: its backslash trigraphs, and its time offset for MP3."""

import functools
import re
from pathlib import Path

from vinn_cli.assets import ASSETS_DIR
from vinn_cli.audio.formats import examine, mp3_lead

# Praat decodes every frame of an MP3, the encoder's header too, and drops so many samples.
_PRAAT_SKIPS = 625


def with_unicode(text: str) -> str:
    """Replace each backslash trigraph, such as \\sw, by the symbol that Praat shows for it."""
    if "\\" not in text:
        return text
    return re.sub(r"\\[^\s\\]{2}", lambda code: _trigraphs().get(code[0], code[0]), text)


@functools.cache
def _trigraphs() -> dict[str, str]:
    """Return Praat 6.3's trigraphs. Each line of the file has one, and then its code points."""
    lines = (ASSETS_DIR / "trigraphs.tsv").read_text().splitlines()
    return {
        code: "".join(chr(int(point, 16)) for point in points)
        for code, *points in map(str.split, lines)
    }


def lead_of(recording: Path) -> float:
    """Return the seconds by which a sound comes later in Praat than in a player."""
    file = examine(recording)
    lead = mp3_lead(file)
    return 0.0 if lead is None else (lead - _PRAAT_SKIPS) / file.rate
