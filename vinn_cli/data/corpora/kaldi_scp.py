"""Finding the file in a line of Kaldi's wav.scp or feats.scp. A command is never run."""

import re
from pathlib import PurePosixPath

from vinn_cli.audio.source import ArchiveEntry
from vinn_cli.utils.errors import UserError

_FILE = r"""(?P<file>"[^"$`]+"|'[^']+'|[^\s;&|<>$`'"-][^;&|<>$`]*?)"""
_SPH_OPTIONS = r"(?: -f (?:wav|rif)| -p| -c [12])*"
_TO_WAV = r"-ar \d+(?: -map_channel 0\.0\.\d+)? -f wav -threads 1 pipe:1"
_PIPED = f"-threads 1 -i pipe:0 {_TO_WAV}"
# These only unpack. lhotse writes the ffmpeg ones, at the file's own rate.
_COMMANDS = {
    "flac": rf"(?: -[cds]+| --silent| --decode| --stdout)+ {_FILE}",
    "sph2pipe": rf"{_SPH_OPTIONS} {_FILE}{_SPH_OPTIONS}(?: \| ffmpeg {_PIPED})?",
    "sox": rf"(?: -t \w+)? {_FILE}(?: -t wav| -r \d+k?| -b 16| -e signed(?:-integer)?| -c 1)+ -",
    "ffmpeg": rf" -threads 1 -i {_FILE} {_TO_WAV}",
}
_MATRIX = re.compile(r"(?P<file>.*?)(?::(?P<offset>\d{1,18}))?(?:\[(?P<ranges>[^\[\]]*)\])?", re.S)
_RANGE = re.compile(r"(?P<first>\d{1,18}):(?P<last>\d{1,18})")


def file_and_channel(entry: str) -> tuple[str, int | None]:
    """Parse a line of wav.scp: an audio file, or a command that only unpacks one."""
    if not entry.endswith("|"):
        if re.search(r"\.ark:\d+$", entry):
            raise UserError("audio inside an .ark file is not read: give each recording a file")
        return entry.strip("\"'"), None
    program, _, rest = " ".join(entry[:-1].split()).partition(" ")
    pattern = _COMMANDS.get(PurePosixPath(program).name)
    match = re.fullmatch(pattern, f" {rest}") if pattern else None
    if not match or (" -" in match["file"] and match["file"][0] not in "\"'"):
        raise UserError(
            f"a command, which is never run: {entry[:80]!r}. Give the audio file's path, or one of "
            "`flac -c -d -s FILE |`, `sox FILE -t wav - |` and `sph2pipe -f wav [-c N] FILE |`"
        )
    options = f" {rest}".replace(match["file"], "", 1)
    channel = re.search(r" -c ([12])\b| 0\.0\.(\d+)", options)
    if channel and PurePosixPath(program).name != "sox":  # its -c 1 mixes the channels
        return match["file"].strip("\"'"), int(channel[1]) - 1 if channel[1] else int(channel[2])
    return match["file"].strip("\"'"), None


def file_and_entry(text: str) -> tuple[str, ArchiveEntry]:
    """Parse a line of feats.scp: FILE or FILE:OFFSET, and perhaps [ROWS] or [ROWS,COLUMNS]."""
    parts = _MATRIX.fullmatch(text)
    assert parts  # any text can be a file's name
    if parts["file"].rstrip().endswith("|"):
        raise UserError(
            f"a command, which is never run: {text[:80]!r}. Store its output first, with "
            "`copy-feats scp:feats.scp ark,scp:new.ark,new.scp`"
        )
    offset = int(parts["offset"]) if parts["offset"] else None
    ranges = [] if parts["ranges"] is None else parts["ranges"].split(",", maxsplit=1)
    return parts["file"].strip("\"'"), ArchiveEntry(offset, *map(_range_in, ranges))


def _range_in(text: str) -> range | None:
    """Parse a range, which includes its last index. A colon alone stands for everything."""
    if text.strip() == ":":
        return None
    ends = _RANGE.fullmatch(text.strip())
    if not ends or int(ends["first"]) > int(ends["last"]):
        raise UserError(f"the range {text[:40]!r} should be FIRST:LAST, counted from 0")
    return range(int(ends["first"]), int(ends["last"]) + 1)
