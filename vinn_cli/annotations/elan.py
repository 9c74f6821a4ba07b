"""Reading and writing ELAN's .eaf files, whose times are in milliseconds."""

import json
import mimetypes
import os
import posixpath
import re
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote, unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from pympi.Elan import Eaf, to_adocument

from vinn_cli.annotations.tiers import Annotation, Label, Link, Tier, labels_of, without_overlaps
from vinn_cli.utils.errors import UserError, first_line

_Timed = tuple[int, int, str]

# ELAN adds, drops or renumbers these whenever it saves a file.
_MANAGED_ELEMENTS = {"TIME_ORDER", "CONSTRAINT", "LOCALE"}
_MANAGED_PROPERTIES = {"URN", "lastUsedAnnotation", "lastUsedAnnotationId"}
_MANAGED_ATTRIBUTES = {
    *("DATE", "VERSION", "FORMAT", "TIME_UNITS", "MIME_TYPE", "ANNOTATION_ID"),
    *("GRAPHIC_REFERENCES", "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"),
}
_NOT_FOR_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def read(path: Path) -> Annotation:
    try:
        file = _timed_parts_of(path)
        tiers = []
        for name, (_, _, about, _) in file.tiers.items():
            times = [(start / 1000, end / 1000, text) for start, end, text in _timed(file, name)]
            tiers.append(Tier(name, labels_of(times), about.get("PARTICIPANT", "").strip()))
        links = [
            Link(_places(media, path), int(media.get("TIME_ORIGIN", 0)) / 1000)
            for media in _sound_first(file)
        ]
    except OSError:
        raise
    except Exception as error:  # pympi raises plain `Exception`
        reason = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise UserError(f"{path} is not a whole ELAN file: {error.__context__ or reason}") from None
    return Annotation(tiers, links)


def _timed_parts_of(path: Path) -> Eaf:
    """Parse only the media links, the time slots and the tiers.

    pympi treats optional attributes of other parts, such as a licence's URL, as required.
    """
    root = ElementTree.parse(path).getroot()
    root[:] = [part for part in root if part.tag in ("HEADER", "TIME_ORDER", "TIER")]
    for header in root.findall("HEADER"):
        header[:] = header.findall("MEDIA_DESCRIPTOR")
    with TemporaryDirectory() as folder:  # pympi reads only from a path
        reduced = Path(folder) / "reduced.eaf"
        reduced.write_bytes(ElementTree.tostring(root))
        return Eaf(reduced, suppress_version_warning=True)


def _sound_first(file: Eaf) -> list[dict[str, str]]:
    return sorted(file.media_descriptors, key=lambda one: "audio" not in one.get("MIME_TYPE", ""))


def _places(media: dict[str, str], annotation: Path) -> list[Path]:
    """Return the paths at which a linked recording may be.

    The absolute path comes last, because it is stale once a corpus has moved. ELAN writes a URL as
    it is, whereas other programs percent-encode it, so both readings are tried.
    """
    beside, absolute = [], []
    for spelt in (str, _unquoted):
        relative, whole = (
            spelt(media.get(key, "")).replace("\\", "/").removeprefix("file:")
            for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL")
        )
        beside += [relative.removeprefix("/."), relative, whole.rpartition("/")[2]]
        drive = whole.lstrip("/")
        absolute.append(Path(drive if drive[1:2] == ":" else f"/{drive}"))
    return [annotation.parent / name for name in beside if name] + absolute


def _unquoted(address: str) -> str:
    return unquote(address, errors="surrogateescape")


def outline(content: bytes) -> str:
    """Return a canonical text of a file that `read` accepts, for detecting edits.

    It leaves out what ELAN is known to change by itself, so any difference is a person's.
    """
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    root = ElementTree.fromstring(content, parser)
    times = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}

    def outlined(element: Element) -> list[object]:
        attributes = {}
        for name, value in element.items():
            if name.startswith("TIME_SLOT_REF"):
                value = str(times.get(value))
            elif name.endswith("MEDIA_URL"):
                value = posixpath.normpath(_unquoted(value).removeprefix("file:")).lstrip("/")
            if value and name not in _MANAGED_ATTRIBUTES:
                attributes[name] = value
        text = element.text or ""
        children = [outlined(child) for child in element if not _is_managed_by_elan(child)]
        tag = element.tag if isinstance(element.tag, str) else "a comment"
        return [tag, attributes, text if tag == "ANNOTATION_VALUE" else text.strip(), children]

    return json.dumps(outlined(root), sort_keys=True)


def _is_managed_by_elan(element: Element) -> bool:
    is_a_property = element.tag == "PROPERTY" and element.get("NAME") in _MANAGED_PROPERTIES
    return is_a_property or element.tag in _MANAGED_ELEMENTS


def _timed(file: Eaf, name: str) -> list[_Timed]:
    aligned, referring = file.tiers[name][:2]
    if not referring:
        return _on_own_times(file, list(aligned.values()))
    # Subdivisions of an annotation have no times of their own, so they are read as one.
    texts = defaultdict(list)
    for key in _in_order(file, name):
        texts[_timed_ancestor(file, key)].append(referring[key][1])
    return _on_own_times(file, [(*slots, " ".join(parts)) for slots, parts in texts.items()])


def _in_order(file: Eaf, name: str) -> list[str]:
    """Return a referring tier's annotation ids, each after the one that it names as previous."""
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
    """Return the annotations with times. Neighbours that meet at an unset time are merged."""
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


def content(tiers: list[Tier], recording: Path, folder: Path, offset: float = 0) -> bytes:
    """Return the bytes of an .eaf file that will be saved in `folder`.

    `offset` is the time in the recording at which the file's times start.
    """
    file, relative = Eaf(author=""), None
    file.remove_tier("default")
    # pympi's own date is wrong where a time zone is not a whole hour.
    file.adocument["DATE"] = datetime.now().astimezone().isoformat(timespec="seconds")
    with suppress(ValueError):  # on Windows, there is no way from one drive to another
        relative = "./" + _address(Path(os.path.relpath(recording.resolve(), folder)))
    kind = (
        "audio/x-wav" if recording.suffix.lower() == ".wav" else mimetypes.guess_type(recording)[0]
    )
    whole = "file:///" + _address(recording.resolve()).lstrip("/")
    file.add_linked_file(whole, relative, kind or "audio/*", round(1000 * offset) or None)
    for tier in tiers:
        file.add_tier(tier.name, part=tier.participant or None)
        rounded = [Label(max(0, round(a, 3)), round(b, 3), text) for a, b, text in tier.labels]
        for start, end, text in without_overlaps(tier._replace(labels=rounded)).labels:
            file.add_annotation(tier.name, round(1000 * start), round(1000 * end), text)
    return ElementTree.tostring(to_adocument(file), "UTF-8", xml_declaration=True)


def _address(path: Path) -> str:
    """Return a path for a URL. ELAN decodes no escapes, so escape only what XML cannot hold."""
    return _NOT_FOR_XML.sub(lambda sign: quote(os.fsencode(sign[0])), path.as_posix())
