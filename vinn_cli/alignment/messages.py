"""The wording of the warnings about an alignment, for the command and for Python."""

import logging
from collections import Counter
from typing import TYPE_CHECKING

from vinn_cli.alignment.text.items import bare
from vinn_cli.utils.errors import some_of

if TYPE_CHECKING:
    from vinn_cli.alignment.aligner import Alignment
    from vinn_cli.inference.vad import Interval

log = logging.getLogger(__name__)


def warn_of_stretches(name: object, alignment: "Alignment") -> None:
    """Warn of the stretches in which a recording and its transcription differ."""
    if alignment.misfits:
        where = _stretches(alignment.misfits)
        log.warning("%s: the transcription does not fit the audio from %s", name, where)
    if alignment.untranscribed:
        where = _stretches(alignment.untranscribed)
        log.warning("%s: the transcription leaves out the speech from %s", name, where)


def unknown_words_in(alignment: "Alignment") -> Counter[str]:
    return Counter(bare(word.word) for word in alignment.words if not word.known)


def warn_of_unknown_words(counts: Counter[str]) -> None:
    if counts:
        log.warning(
            "%d word(s) have no known pronunciation, and got the phones that were heard there: %s. "
            "A lexicon can give their phones",
            len(counts),
            some_of(word if n == 1 else f"{word} ({n})" for word, n in counts.most_common()),
        )


def _stretches(intervals: "list[Interval]") -> str:
    return some_of((f"{start:.1f} to {end:.1f} s" for start, end in intervals), most=10)
