"""The reader for Mini LibriSpeech, cut to TIMIT's shape.

The package holds only the cut points. The audio and the words come from a copy of the corpus.
"""

import csv
import hashlib
from collections.abc import Sequence
from pathlib import Path

from vinn_cli.assets import ASSETS_DIR
from vinn_cli.audio.source import Span
from vinn_cli.data.corpora.download import Archive, subset_of
from vinn_cli.data.corpora.librispeech import read_transcripts
from vinn_cli.data.corpora.timit_protocol import with_graves_validation
from vinn_cli.data.corpus import Corpus, Utterance
from vinn_cli.phones.cmudict import PHONES, pronunciations
from vinn_cli.utils.errors import UserError, listed
from vinn_cli.utils.files import cache_root

TABLES = ASSETS_DIR / "minilibri_cuts"
SUBSET = "train-clean-5"
ARCHIVE = Archive(
    f"https://www.openslr.org/resources/31/{SUBSET}.tar.gz",
    "md5:5df7d4e78065366204ca6845bb08f490",
    megabytes=333,
)


def digests(audio: Path, words: Sequence[str]) -> dict[str, str]:
    both = {"audio": audio.read_bytes(), "words": " ".join(words).lower().encode()}
    return {name: hashlib.sha256(content).hexdigest()[:10] for name, content in both.items()}


def is_downloaded(root: Path | None) -> bool:
    """Return whether the corpus can be read without a download."""
    return bool(root) or (cache_root() / "minilibri" / "unpacked").exists()


def read_minilibri(root: Path | None, split: str) -> Corpus:
    recordings = _checked_recordings(*subset_of(ARCHIVE, SUBSET, root, "minilibri"))
    utterances = []
    for piece in _table("pieces"):
        (audio, words), first = recordings[piece["recording"]], int(piece["first_word"])
        spoken = words[first : first + int(piece["words"])]
        utterances.append(
            Utterance(
                id=f"{audio.stem}-{first:02}",
                path=audio,
                speaker=audio.stem.partition("-")[0],
                phones=tuple(phone for word in spoken for phone in pronunciations(word)[0]),
                split=piece["split"],
                span=Span(float(piece["start"]), float(piece["end"])),
                words=tuple(spoken),
            )
        )
    if split == "graves":
        utterances = with_graves_validation([u for u in utterances if u.split != "valid"])
    return Corpus("minilibri", utterances, alphabet=PHONES)


def _table(name: str) -> list[dict[str, str]]:
    with (TABLES / f"{name}.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _checked_recordings(subset: Path, advice: str) -> dict[str, tuple[Path, list[str]]]:
    spoken: dict[Path, list[str]] = {}
    for transcript in subset.glob("*/*/[0-9]*.trans.txt"):
        spoken |= read_transcripts(transcript)
    recordings, problems = {}, []
    for row in _table("recordings"):
        name = row["recording"]
        speaker, chapter, _ = name.split("-")
        audio = subset / speaker / chapter / f"{name}.flac"
        transcript = audio.with_name(f"{speaker}-{chapter}.trans.txt")
        if not audio.is_file():
            problems.append(f"{audio}: missing")
        elif audio not in spoken:
            problems.append(f"{transcript}: the words of {name} are missing")
        elif (found := digests(audio, spoken[audio]))["audio"] != row["audio"]:
            problems.append(f"{audio}: cut short or altered")
        elif found["words"] != row["words"]:
            problems.append(f"{transcript}: the words of {name} are altered")
        else:
            recordings[name] = audio, spoken[audio]
    if problems:
        raise UserError(
            f"{subset} is a partial or altered copy of Mini LibriSpeech, in {len(problems)} "
            f"recording(s):{listed(problems, most=10)}\n{advice}"
        )
    return recordings
