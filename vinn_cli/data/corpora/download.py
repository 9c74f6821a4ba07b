"""Downloading and unpacking a public archive, once however many jobs ask for it."""

import logging
import shutil
from pathlib import Path
from typing import NamedTuple

from vinn_cli.data.corpora.disk import contents, walk
from vinn_cli.utils.errors import UserError, explain, first_line
from vinn_cli.utils.files import cache_root, locked

log = logging.getLogger(__name__)


class Archive(NamedTuple):
    url: str
    checksum: str  # as algorithm:digits
    megabytes: int


def subset_of(archive: Archive, subset: str, root: Path | None, corpus: str) -> tuple[Path, str]:
    """Return the subset's folder, and the advice to give if its contents are bad.

    The folder is sought under `root`, or else in the cache, into which it is downloaded.
    """
    top = root or unpacked(archive, cache_root() / corpus)
    advice = (
        f"Unpack {archive.url} again, or leave out data.root to have it downloaded."
        if root
        else f"Delete {top} to have it downloaded again."
    )
    # An archive may have been unpacked into a folder of its own name.
    for folder, _ in walk(top):
        if folder.name.lower() == subset and any(folder.glob("[0-9]*")):
            return folder, advice
    raise UserError(f"no folder {subset} under {top}, which holds {contents(top)}. {advice}")


def unpacked(archive: Archive, folder: Path) -> Path:
    """Return a folder of the archive's files. It appears only when they are all unpacked."""
    whole, draft = folder / "unpacked", folder / "draft"
    if whole.is_dir():
        return whole
    with locked(folder):
        if not whole.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
            try:
                _fetch(archive, draft)
                (draft / whole.name).rename(whole)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return whole


def _fetch(archive: Archive, draft: Path) -> None:
    import pooch  # slow to import
    import requests

    log.info("Downloading %s (%d MB) into %s", archive.url, archive.megabytes, draft.parent)
    pooch.get_logger().setLevel(logging.WARNING)
    advice = "Try again, or unpack a copy yourself and add data.root=DIR"
    try:
        pooch.retrieve(
            archive.url,
            archive.checksum,
            fname="archive.tar.gz",
            path=draft,
            processor=pooch.Untar(extract_dir="unpacked"),
            progressbar=True,
        )
    except requests.RequestException as error:
        raise UserError(f"cannot download {archive.url}: {first_line(error)}. {advice}") from None
    except ValueError:
        raise UserError(
            f"the download from {archive.url} was cut short or altered: its checksum is not "
            f"{archive.checksum}. {advice}"
        ) from None
    except OSError as error:
        raise UserError(
            f"cannot keep the download in {draft.parent}: {explain(error)}. VINN_CACHE_DIR moves it"
        ) from None
