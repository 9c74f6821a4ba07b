"""Mini LibriSpeech, cut to TIMIT's shape. We hold the cuts; the user's copy, audio and words."""

import csv
import hashlib
from collections.abc import Sequence
from pathlib import Path

from vinn_cli.errors import UserError, listed
from vinn_cli.files import cache_root
from vinn_cli.speech.corpora.disk import contents, walk
from vinn_cli.speech.corpora.download import Archive, unpacked
from vinn_cli.speech.corpora.librispeech import read_transcripts
from vinn_cli.speech.corpora.timit_protocol import with_graves_validation
from vinn_cli.speech.corpus import Corpus, Span, Utterance

TABLES = Path(__file__).parent / "minilibri_cuts"
SUBSET = "train-clean-5"
ARCHIVE = Archive(
    f"https://www.openslr.org/resources/31/{SUBSET}.tar.gz",
    "md5:5df7d4e78065366204ca6845bb08f490",
    megabytes=333,
)


def digests(audio: Path, words: Sequence[str]) -> dict[str, str]:
    both = {"audio": audio.read_bytes(), "words": " ".join(words).lower().encode()}
    return {name: hashlib.sha256(content).hexdigest()[:10] for name, content in both.items()}


def is_at_hand(root: Path | None) -> bool:
    """Whether reading it would download nothing."""
    return bool(root) or (cache_root() / "minilibri" / "unpacked").exists()


def read_minilibri(root: Path | None, split: str) -> Corpus:
    top = root or unpacked(ARCHIVE, cache_root() / "minilibri")
    way_on = (
        f"Unpack {ARCHIVE.url} again, or leave out data.root to have it downloaded."
        if root
        else f"Delete {top} to have it downloaded again."
    )
    recordings = _checked_recordings(_find_subset(top, way_on), way_on)
    lexicon = {row["word"]: row["phones"].split() for row in _table("lexicon")}
    utterances = []
    for piece in _table("pieces"):
        (audio, words), first = recordings[piece["recording"]], int(piece["first_word"])
        spoken = words[first : first + int(piece["words"])]
        utterances.append(
            Utterance(
                id=f"{audio.stem}-{first:02}",
                path=audio,
                speaker=audio.stem.partition("-")[0],
                phones=tuple(phone for word in spoken for phone in lexicon[word.lower()]),
                split=piece["split"],
                span=Span(float(piece["start"]), float(piece["end"])),
            )
        )
    if split == "graves":
        utterances = with_graves_validation([u for u in utterances if u.split != "valid"])
    alphabet = tuple(sorted({phone for phones in lexicon.values() for phone in phones}))
    return Corpus("minilibri", utterances, alphabet=alphabet)


def _table(name: str) -> list[dict[str, str]]:
    with (TABLES / f"{name}.tsv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def _find_subset(root: Path, way_on: str) -> Path:
    """The first will do: whichever copy passes the digests is the same."""
    for folder, _ in walk(root):
        if folder.name.lower() == SUBSET:
            return folder
    raise UserError(f"no folder {SUBSET} under {root}, which holds {contents(root)}. {way_on}")


def _checked_recordings(subset: Path, way_on: str) -> dict[str, tuple[Path, list[str]]]:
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
            f"recording(s):{listed(problems, most=10)}\n{way_on}"
        )
    return recordings
