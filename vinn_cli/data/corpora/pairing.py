"""Pairing each annotation file with its recording, and each folder with its speaker."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from vinn_cli.annotations.tiers import Annotation
from vinn_cli.data.corpus import SPLIT_NAMES
from vinn_cli.phones.spelling import appearance_key
from vinn_cli.utils.errors import UserError

Folders = tuple[str, ...]  # from the corpus's root down


class Recordings:
    """A corpus's recordings, indexed because a thousand speakers may share one file name."""

    def __init__(self, root: Path, recordings: Sequence[Path], annotations: Sequence[Path]) -> None:
        self._root = root
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._under: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._in_folder: dict[tuple[str, Path], list[Path]] = defaultdict(list)
        for file in recordings:
            self._by_name[name := _name(file)].append(file)
            self._in_folder[name, file.parent].append(file)
            for folder in self._folders_of(file):
                self._under[name, folder].append(file)
        self._with_recordings, self._with_annotations = (
            {folder for file in files for folder in self._folders_of(file)}
            for files in (recordings, annotations)
        )

    def of(self, path: Path, annotation: Annotation) -> Path:
        """Return the annotation's recording.

        This is the one that it links to, or else the one of its name beside it, or else the one of
        its name in the most similar folder.
        """
        places = (place for link in annotation.links for place in link.places)
        if linked := next(filter(Path.is_file, places), None):
            return linked
        namesakes = self._in_folder.get((_name(path), path.parent)) or self._in_most_similar_folder(
            path
        )
        return max(namesakes, key=lambda file: file.suffix.lower() in (".wav", ".flac"))

    def _in_most_similar_folder(self, path: Path) -> list[Path]:
        name, folders = _name(path), self._folders_of(path)
        if name not in self._by_name:
            raise UserError(f"{path}: no recording under data.root is called {path.stem}")
        # The rarest folder name narrows the search the most.
        lists = [self._under[name, folder] for folder in folders if (name, folder) in self._under]
        similarity = {
            file: len(folders & self._folders_of(file))
            for file in min(lists, key=len, default=self._by_name[name])
        }
        most = max(similarity.values())
        best = [file for file, shared in similarity.items() if shared == most]
        ours = [file for file in best if not self._is_another_speakers(file, path)]
        if not ours:
            raise UserError(
                f"{path} has no recording: {best[0]} lies in another speaker's folder. "
                "If it is this one's, put them side by side"
            )
        if len({file.parent for file in ours}) > 1:
            raise UserError(
                f"{path} could be of {ours[0]} or of {ours[-1]}: put it beside its recording"
            )
        return ours

    def _is_another_speakers(self, recording: Path, path: Path) -> bool:
        """Return whether the recording seems to lie in another speaker's folder.

        Folders such as `audio` and `grids` each hold one kind of file, but a speaker's folder holds
        both.
        """
        if recording.parent.name == path.parent.name:
            return False
        own, other = self._folders_of(path), self._folders_of(recording)
        if own <= other or other <= own:
            return False
        return bool((own - other) & self._with_recordings or (other - own) & self._with_annotations)

    def _folders_of(self, file: Path) -> set[str]:
        return set(file.parts[len(self._root.parts) : -1])


def _name(file: Path) -> str:
    return appearance_key(file.stem).casefold()


def speaker_in(folders: Folders, level: int) -> str:
    """Return the speaker's folder. `level` counts from 1, and skips the folders of splits."""
    named = _without_splits(folders)
    return named[level - 1] if level <= len(named) else ""


def speakers_level(places: Iterable[Folders]) -> int:
    """Return 1, as the level of the speakers' folders, or raise if that is ambiguous.

    The first level is safe to hold out, unless a deeper name recurs under several of its folders.
    """
    distinct = {_without_splits(folders) for folders in places}
    for level in range(2, max(map(len, distinct), default=0) + 1):
        firsts = defaultdict(set)
        for folders in distinct:
            if len(folders) >= level:
                firsts[folders[level - 1]].add(folders[0])
        shared = sorted(name for name, above in firsts.items() if len(above) > 1)
        if shared and len(firsts) > 1:  # one name for all, such as `audio`, is no speaker
            first, second, *_ = sorted(firsts[shared[0]])
            raise UserError(
                f"a folder {shared[0]} lies under both {first} and {second}, so it is not clear "
                f"which are the speakers. Add data.speaker_folder=1 if {first} is one, or "
                f"data.speaker_folder={level} if {shared[0]} is"
            )
    return 1


def _without_splits(folders: Folders) -> Folders:
    return tuple(folder for folder in folders if folder.lower() not in SPLIT_NAMES)
