"""ELAN's .eaf files. Their times are in milliseconds."""

import mimetypes
import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from pympi.Elan import Eaf, to_adocument

from vinn_cli.errors import UserError, first_line
from vinn_cli.speech.annotations.tiers import Annotation, Tier, labels_of

_Timed = tuple[int, int, str]


def read(path: Path) -> Annotation:
    try:
        file = Eaf(str(path), suppress_version_warning=True)
        # Where the recording was, when the annotations' clock started.
        origin = int(next(iter(_sound_first(file)), {}).get("TIME_ORIGIN", 0))
        tiers = []
        for name, (_, _, about, _) in file.tiers.items():
            times = [
                ((a + origin) / 1000, (b + origin) / 1000, t) for a, b, t in _timed(file, name)
            ]
            tiers.append(Tier(name, labels_of(times), about.get("PARTICIPANT", "").strip()))
    except OSError:
        raise
    except Exception as error:  # pympi raises that very class
        reason = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise UserError(f"{path} is not a whole ELAN file: {error.__context__ or reason}") from None
    return Annotation(tiers, [place for one in _sound_first(file) for place in _places(one, path)])


def _sound_first(file: Eaf) -> list[dict[str, str]]:
    return sorted(file.media_descriptors, key=lambda one: "audio" not in one.get("MIME_TYPE", ""))


def _places(media: dict[str, str], annotation: Path) -> list[Path]:
    """The absolute address comes last, as it is stale once a corpus has moved."""
    relative, whole = (
        unquote(media.get(key, "")).replace("\\", "/").removeprefix("file:")
        for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL")
    )
    beside = [relative.removeprefix("/."), relative, whole.rpartition("/")[2]]
    drive = whole.lstrip("/")
    absolute = drive if drive[1:2] == ":" else f"/{drive}"
    return [annotation.parent / name for name in beside if name] + [Path(absolute)]


def _timed(file: Eaf, name: str) -> list[_Timed]:
    aligned, referring = file.tiers[name][:2]
    if not referring:
        return _on_own_times(file, list(aligned.values()))
    # Those that divide one annotation have no times of their own, and so are read as one.
    texts = defaultdict(list)
    for key in _in_order(file, name):
        texts[_timed_ancestor(file, key)].append(referring[key][1])
    return _on_own_times(file, [(*slots, " ".join(parts)) for slots, parts in texts.items()])


def _in_order(file: Eaf, name: str) -> list[str]:
    """Each annotation of a referring tier comes after the one that it names as its previous."""
    referring, keys = file.tiers[name][1], []
    following = {previous: key for key, (_, _, previous, _) in referring.items() if previous}
    for key in [key for key, (_, _, previous, _) in referring.items() if not previous]:
        keys.append(key)
        while keys[-1] in following:
            keys.append(following.pop(keys[-1]))
    if len(keys) != len(referring):
        raise ValueError(f"the annotations of {name} are in no order")
    parent = file.tiers[name][2].get("PARENT_REF")
    if parent and file.tiers[parent][1]:
        places = {key: place for place, key in enumerate(_in_order(file, parent))}
        keys.sort(key=lambda key: places[referring[key][0]])
    return keys


def _timed_ancestor(file: Eaf, key: str) -> tuple[str, str]:
    for _ in file.tiers:
        aligned, referring = file.tiers[file.annotations[key]][:2]
        if key in aligned:
            return aligned[key][:2]
        key = referring[key][0]
    raise ValueError("its annotations refer to each other in a circle")


def _on_own_times(file: Eaf, annotations: list[tuple[str, ...]]) -> list[_Timed]:
    """Neighbours that meet at a time that is not set are read as one."""
    times, timed = file.timeslots, []
    untimed = {first: (last, text) for first, last, text, *_ in annotations if times[first] is None}
    for first, last, text, *_ in annotations:
        if times[first] is not None:
            while times[last] is None:
                last, more = untimed.pop(last)
                text = f"{text} {more}"
            timed.append((times[first], times[last], text))
    if any(text for _, text in untimed.values()):
        raise ValueError("an annotation has no time")
    return timed


def content(tiers: list[Tier], recording: Path, folder: Path) -> bytes:
    """`folder` is where it will be saved."""
    file, relative = Eaf(author=""), None
    file.remove_tier("default")
    with suppress(ValueError):  # on Windows, there is no way from one drive to another
        relative = "./" + Path(os.path.relpath(recording.resolve(), folder)).as_posix()
    kind = (
        "audio/x-wav" if recording.suffix.lower() == ".wav" else mimetypes.guess_type(recording)[0]
    )
    file.add_linked_file(recording.resolve().as_uri(), relative, kind or "audio/*")
    for tier in tiers:
        file.add_tier(tier.name, part=tier.participant or None)
        for start, end, text in tier.labels:
            file.add_annotation(tier.name, round(1000 * start), round(1000 * end), text)
    return ElementTree.tostring(to_adocument(file), "UTF-8", xml_declaration=True)
