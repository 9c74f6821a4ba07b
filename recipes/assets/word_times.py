"""Word times for LibriSpeech recordings, from pocketsphinx's English model."""

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

import pocketsphinx
import soundfile

# Only the aligner sees these guesses: a word that the dictionary lacks is in no piece.
_SPELLING = {
    **{"ch": "CH", "sh": "SH", "th": "TH", "ph": "F", "ng": "NG", "ck": "K", "qu": "K W"},
    **{"ee": "IY", "ea": "IY", "oo": "UW", "ou": "AW", "ai": "EY", "ay": "EY", "oi": "OY"},
    **{"er": "ER", "a": "AE", "e": "EH", "i": "IH", "o": "OW", "u": "AH", "y": "IY"},
    **{"c": "K", "h": "HH", "j": "JH", "q": "K", "x": "K S"},
    **{letter: letter.upper() for letter in "bdfgklmnprstvwz"},
}


class Word(NamedTuple):
    text: str
    phones: tuple[str, ...]  # empty if the dictionary lacks it
    start: int  # in hundredths of a second
    end: int


@functools.cache
def _dictionary() -> dict[str, tuple[str, ...]]:
    """Return CMUdict without stress. A word's later pronunciations, as word(2), go unused."""
    text = Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict")).read_text()
    return {word: tuple(phones) for word, *phones in map(str.split, text.lower().splitlines())}


@functools.cache
def _decoder() -> Any:
    return pocketsphinx.Decoder(samprate=16000, lm=None, bestpath=False, loglevel="FATAL")


def _guess(word: str) -> str:
    letters = re.sub(r"([^aeiou])\1", r"\1", re.sub(r"(?<=...)e$", "", word))
    return " ".join(_SPELLING[part] for part in re.findall("|".join(_SPELLING), letters))


def align(audio: Path, texts: list[str]) -> list[Word]:
    """Return the words with their times, or none if no alignment reaches the last word."""
    decoder = _decoder()
    for text in texts:
        if decoder.lookup_word(text) is None:
            decoder.add_word(text, _guess(text), False)
    decoder.reinit_feat()  # else the noise estimate carries over from the last recording
    decoder.set_align_text(" ".join(texts))
    decoder.start_utt()
    decoder.process_raw(soundfile.read(audio, dtype="int16")[0].tobytes(), full_utt=True)
    decoder.end_utt()
    spoken = [segment for segment in decoder.seg() or [] if segment.word[0] not in "<[("]
    if [segment.word.partition("(")[0] for segment in spoken] != texts:
        return []
    return [
        Word(text, _dictionary().get(text, ()), segment.start_frame, segment.end_frame + 1)
        for text, segment in zip(texts, spoken, strict=True)
    ]
