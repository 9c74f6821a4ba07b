"""LibriSpeech's layout: SUBSET/SPEAKER/CHAPTER, with a transcript beside the recordings."""

from pathlib import Path

from vinn_cli.speech.corpora.disk import read_text


def read_transcripts(path: Path) -> dict[Path, list[str]]:
    """The words of each recording of one chapter."""
    lines = (line.split() for line in read_text(path).splitlines() if line.strip())
    return {path.with_name(f"{name}.flac"): words for name, *words in lines}
