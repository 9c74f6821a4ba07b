"""The reader for LibriSpeech's test-clean: forty speakers, uncut and for evaluation only."""

import csv
import hashlib
from pathlib import Path

from vinn_cli.assets import ASSETS_DIR
from vinn_cli.data.corpora.download import Archive, subset_of
from vinn_cli.data.corpora.librispeech import read_transcripts
from vinn_cli.data.corpus import Corpus, Utterance
from vinn_cli.data.labels import pronounced
from vinn_cli.phones import cmudict
from vinn_cli.utils.errors import UserError, listed

CHAPTERS = ASSETS_DIR / "test_clean.tsv"
SUBSET = "test-clean"
ARCHIVE = Archive(
    f"https://www.openslr.org/resources/12/{SUBSET}.tar.gz",
    "sha256:39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
    megabytes=346,
)


def chapter_digest(transcript: Path) -> str:
    """Return a digest of a chapter's words and recordings."""
    digest = hashlib.sha256()
    for audio, words in sorted(read_transcripts(transcript).items()):
        digest.update(" ".join([audio.stem, *words]).lower().encode())
        digest.update(audio.read_bytes())
    return digest.hexdigest()[:10]


def read_test_clean(root: Path | None) -> Corpus:
    subset, advice = subset_of(ARCHIVE, SUBSET, root, "test_clean")
    utterances = [
        Utterance(audio.stem, audio, audio.stem.partition("-")[0], tuple(words), "test")
        for transcript in _checked_transcripts(subset, advice)
        for audio, words in read_transcripts(transcript).items()
    ]
    words = {word for utterance in utterances for word in utterance.phones}
    lexicon = {word: known[0] for word in words if (known := cmudict.pronunciations(word))}
    corpus = Corpus("test_clean", utterances, alphabet=cmudict.PHONES)
    return pronounced(corpus, lexicon, cmudict.NAME)


def _checked_transcripts(subset: Path, advice: str) -> list[Path]:
    transcripts, problems = [], []
    for row in csv.DictReader(CHAPTERS.read_text().splitlines(), delimiter="\t"):
        transcript = subset.joinpath(*row["chapter"].split("-"), f"{row['chapter']}.trans.txt")
        transcripts.append(transcript)
        try:
            if chapter_digest(transcript) != row["digest"]:
                problems.append(f"{transcript.parent}: its words or a recording are altered")
        except FileNotFoundError as error:
            problems.append(f"{error.filename}: missing")
        except UserError as error:
            problems.append(str(error))
    if problems:
        raise UserError(
            f"{subset} is a partial or altered copy of LibriSpeech's {SUBSET}, in {len(problems)} "
            f"chapter(s):{listed(problems, most=10)}\n{advice}"
        )
    return transcripts
