"""The reader for CMU's AN4 corpus, which takes its phones from the corpus's lexicon."""

import re
from pathlib import Path

from vinn_cli.data.corpora.disk import contents, walk
from vinn_cli.data.corpus import Corpus, Utterance
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.text_files import read_text

_AUDIO_SUFFIXES = (".wav", ".flac", ".sph")
_SILENCES = {"<s>", "</s>", "<sil>"}


def read_an4(root: Path) -> Corpus:
    files: dict[str, list[Path]] = {}
    for folder, names in walk(root):
        for name in names:
            files.setdefault(name.lower(), []).append(folder / name)

    def the_only(name: str) -> Path:
        found = files.get(name, [])
        if len(found) > 1:
            raise UserError(f"more than one AN4 under {root}: {', '.join(map(str, found))}")
        if not found:
            raise UserError(
                f"no AN4 under {root}: etc/{name} is missing; it holds {contents(root)}"
            )
        return found[0]

    lexicon = _read_lexicon(the_only("an4.dic"))
    utterances, problems = [], []
    for split in ("train", "test"):
        transcription = the_only(f"an4_{split}.transcription")
        for number, line in enumerate(read_text(transcription).lower().splitlines(), start=1):
            if not line.strip():
                continue
            place = f"{transcription}, line {number}"
            match = re.fullmatch(r"(.*)\(([^-()]+-([^-()]+)-[^()]+)\)\s*", line)
            words = [word for word in match[1].split() if word not in _SILENCES] if match else []
            if not match or not words:
                problems.append(f"{place}: expected words, then (utterance-speaker-b)")
            elif unknown := [word for word in words if word not in lexicon]:
                problems.append(f"{place}: {unknown[0].upper()} is not in an4.dic")
            elif audio := [p for end in _AUDIO_SUFFIXES for p in files.get(match[2] + end, [])]:
                phones = tuple(phone for word in words for phone in lexicon[word])
                utterances.append(Utterance(match[2], audio[0], match[3], phones, split))
            else:
                problems.append(f"{match[2]}: no WAV, FLAC or SPHERE file under {root}")
    return Corpus("an4", utterances, problems)


def _read_lexicon(path: Path) -> dict[str, list[str]]:
    entries = [line.split() for line in read_text(path).lower().splitlines()]
    lexicon = {entry[0]: entry[1:] for entry in entries if len(entry) > 1}
    # The lexicon lists the article first, but AN4's speakers are spelling.
    return lexicon | {"a": ["ey"]}
