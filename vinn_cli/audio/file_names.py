"""Finding the recordings in a folder by their file names."""

import logging
import re
from pathlib import Path

from vinn_cli.utils.errors import UserError, listed
from vinn_cli.utils.files import walk

log = logging.getLogger(__name__)

_AUDIO_NAME = re.compile(
    r"\.(wave?|w64|rf64|bwf|flac|sph|opus|og[gav]|spx|mp[234]|aif[fc]?|au|caf|m4[abv]|aac|amr|3gpp?"
    r"|web[ma]|mk[av]|mov|avi|wm[av]|mpe?g|mts|ac3|wv|ape)",
    re.IGNORECASE,
)


def is_named_as_audio(file: Path) -> bool:
    return _AUDIO_NAME.fullmatch(file.suffix) is not None


def recordings_at(path: Path) -> list[Path]:
    """Return the recordings in a folder, or the path itself if it is a file of any name.

    Other files get a warning, except for a recording's transcription.
    """
    if not path.is_dir():
        return [path]
    files = [place / name for place, names in walk(path) for name in names]
    recordings = list(filter(is_named_as_audio, files))
    named = {file.with_suffix("") for file in recordings}
    expected = {
        *recordings,
        *(f for f in files if f.with_suffix("") in named and _is_named_as_text(f)),
    }
    if others := [str(file) for file in files if file not in expected]:
        message = "%s: skipped %d file(s) not named as audio; name one to have it read:%s"
        log.warning(message, path, len(others), listed(others, most=20))
    if not recordings:
        raise UserError(f"{path} holds no file that is named as audio, such as .wav or .m4a")
    return recordings


def _is_named_as_text(file: Path) -> bool:
    return file.suffix.lower() in (".txt", ".lab", ".textgrid", ".eaf")
