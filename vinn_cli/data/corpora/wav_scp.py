"""Finding the audio file in an entry of Kaldi's wav.scp. Commands are parsed, and never run."""

import re
from pathlib import PurePosixPath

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


def file_and_channel(entry: str) -> tuple[str, int | None]:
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
