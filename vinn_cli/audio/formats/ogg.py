"""Checking Ogg pages. Ogg states no length, and both libraries accept a truncated file."""

from pathlib import Path

from vinn_cli.audio.formats.audio_file import BadAudio

_CAPTURE, _HEADER_BYTES = b"OggS\0", 27
_FIRST_PAGE_FLAG, _LAST_PAGE_FLAG = 2, 4
_LONGEST_TAG = 2**20


def irregular_parts(path: Path) -> tuple[range, ...]:
    """Return each recording's byte range, if an Ogg file has several or lacks its last page."""
    starts, place, size, flags = [], 0, path.stat().st_size, 0
    with path.open("rb") as file:
        if file.read(len(_CAPTURE)) != _CAPTURE:
            return ()
        while place < size:
            file.seek(place)
            header = file.read(_HEADER_BYTES)
            if not _CAPTURE.startswith(header[: len(_CAPTURE)]):  # such as an ID3 tag
                skipped = (header + file.read(_LONGEST_TAG)).find(_CAPTURE)
                place = size if skipped < 0 else place + skipped
                continue
            end = place + _HEADER_BYTES + header[-1] + sum(file.read(header[-1]))
            if end > size:
                raise BadAudio(path, "truncated: it ends inside an Ogg page")
            # A video's streams begin on pages that follow each other.
            if header[5] & _FIRST_PAGE_FLAG and not flags & _FIRST_PAGE_FLAG:
                starts.append(place)
            place, flags = end, header[5]
    if len(starts) == 1 and flags & _LAST_PAGE_FLAG:
        return ()
    return tuple(map(range, starts, [*starts[1:], size]))
