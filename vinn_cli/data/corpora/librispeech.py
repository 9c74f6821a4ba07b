"""The reader for LibriSpeech's layout: SUBSET/SPEAKER/CHAPTER, with a transcript in each."""

import logging
from pathlib import Path

from vinn_cli.config.data import FolderCorpusConfig
from vinn_cli.data.corpora.disk import contents, walk
from vinn_cli.data.corpus import Corpus, Utterance, split_named
from vinn_cli.data.labels import WordsWithoutPhones, labelled
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.text_files import read_lines

log = logging.getLogger(__name__)


def read_transcripts(path: Path) -> dict[Path, list[str]]:
    """Return the words of each recording of one chapter."""
    lines = (line.split() for line in read_lines(path) if line.strip())
    return {path.parent / f"{name}.flac": words for name, *words in lines}


def read_librispeech(data: FolderCorpusConfig) -> Corpus:
    if not data.lexicon and data.units != "characters":
        raise WordsWithoutPhones(
            "LibriSpeech has words: add data.lexicon=FILE or data.units=characters"
        )
    utterances, problems, unread = [], [], set()
    for chapter, names in walk(data.root):
        subset = chapter.parent.parent
        transcripts = [name for name in names if name.lower().endswith(".trans.txt")]
        split = split_named(subset.name)
        if split is None:
            if transcripts:
                unread.add(str(subset))
            continue
        # A conversion to WAV may have replaced the FLAC files, or stand beside them.
        files = [chapter / name for name in reversed(names)]
        audio = {
            file.stem.lower(): file for file in files if file.suffix.lower() in (".flac", ".wav")
        }
        for transcript in transcripts:
            for listed, words in read_transcripts(chapter / transcript).items():
                file = audio.pop(listed.stem.lower(), None)
                if file and words:
                    speaker, place = chapter.parent.name, str(chapter / transcript)
                    utterances.append(
                        Utterance(listed.stem, file, speaker, tuple(words), split, place=place)
                    )
                else:
                    lack = "words" if file else "recording"
                    problems.append(f"{chapter / transcript}: {listed.stem} has no {lack}")
        problems += [f"{file}: no line in a .trans.txt beside it" for file in audio.values()]
    others = f"{', '.join(sorted(unread))}, as a subset is named train-*, dev-* or test-*"
    if not utterances and not problems:
        raise UserError(
            f"no LibriSpeech under {data.root}: found no SUBSET/SPEAKER/CHAPTER/*.trans.txt. "
            + (f"Left unread: {others}" if unread else f"It holds {contents(data.root)}")
        )
    if unread:
        log.warning("left unread: %s", others)
    return labelled(Corpus(data.title or "librispeech", utterances, problems), data)
