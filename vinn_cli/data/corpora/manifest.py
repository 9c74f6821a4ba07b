"""The reader for manifests, which list recordings or spans with their phones or words."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from vinn_cli.audio.reading import unless_whole
from vinn_cli.audio.source import Span, seconds_in, span_between
from vinn_cli.config.data import ManifestConfig
from vinn_cli.data.corpora.disk import contents
from vinn_cli.data.corpora.manifest_rows import (
    JSON_SUFFIXES,
    PATH_COLUMNS,
    PHONE_COLUMNS,
    TEXT_COLUMNS,
    Row,
    read_rows,
)
from vinn_cli.data.corpus import SPLIT_NAMES, Corpus, Utterance, split_named
from vinn_cli.data.labels import WordsWithoutPhones, as_typed_phones, gives_labels, labelled
from vinn_cli.phones.spelling import visible
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)

_SUFFIXES = (".tsv", ".csv", *JSON_SUFFIXES)
_CHANNEL_NAMES = {"a": 1, "l": 1, "left": 1, "b": 2, "r": 2, "right": 2}


def read_manifest(data: ManifestConfig, reads_audio: bool = True) -> Corpus:
    utterances, problems, label_columns = [], [], set()
    for path, split in _files(data):
        rows = read_rows(path)
        if not rows:
            raise UserError(f"{path} has no rows")
        columns = _columns(path, rows, data, reads_audio)
        label_columns.add(columns["phones"])
        is_spaced = columns["phones"] in PHONE_COLUMNS and data.units != "ipa"
        for row in _usable(path, rows, columns):
            try:
                utterances.append(_utterance(path, row, columns, split, is_spaced, reads_audio))
            except UserError as error:
                problems.append(f"{path}, line {row.line}: {error}")
    is_unnamed = data.path.stem.lower() in ("manifest", "manifests")
    name = data.title or (is_unnamed and data.path.parent.name) or data.path.stem
    corpus = Corpus(name, utterances, problems)
    is_text = gives_labels(data) or label_columns & set(TEXT_COLUMNS)
    return labelled(corpus, data) if is_text else as_typed_phones(corpus)


def _files(data: ManifestConfig) -> list[tuple[Path, str | None]]:
    """Return the manifest files, each with the split of all its rows, if it has one."""
    for key, path in data:
        if key in ("path", "valid_path", "test_path") and path and not path.exists():
            raise UserError(f"data.{key}: there is no manifest at {path}")
    extra = [(data.valid_path, "valid"), (data.test_path, "test")]
    files: list[tuple[Path, str | None]] = [(path, split) for path, split in extra if path]
    if not data.path.is_dir():
        return [(data.path, None), *files]
    given = {split for _, split in files}
    tables = [path for path in sorted(data.path.glob("[!.]*")) if path.suffix.lower() in _SUFFIXES]
    # An audio folder has a metadata file for all of it, or one in a folder for each split.
    metadata = [path for path in sorted(data.path.glob("*/metadata.*")) if path.suffix in _SUFFIXES]
    named = _by_split(tables, lambda path: path.stem) or _by_split(
        metadata, lambda path: path.parent.name
    )
    named = {split: paths for split, paths in named.items() if split not in given}
    whole = [path for path in tables if re.fullmatch("metadata|ss-corpus-.*", path.stem.lower())]
    if not named and whole:
        named = {None: whole}
    if not named:
        raise UserError(
            f"data.path: {data.path} is a folder with no file named for a split, such as train.tsv "
            f"or train.jsonl; it holds {contents(data.path)}"
        )
    for split, paths in named.items():
        if len(paths) > 1:
            raise UserError(
                f"{' and '.join(map(str, paths))} could each be the {split or 'whole'} set: "
                "choose with data.path, data.valid_path and data.test_path"
            )
    files = [(paths[0], split) for split, paths in named.items()] + files
    read = {data.lexicon, *(path for path, _ in files)}
    others = [*tables, *sorted(data.path.glob("[!.]*.txt"))]
    if unread := [path.name for path in others if path not in read]:
        advice = "data.valid_path and data.test_path name a file for a split"
        log.warning("%s: left unread: %s; %s", data.path, ", ".join(unread), advice)
    return files


def _by_split(paths: list[Path], name_of: Callable[[Path], str]) -> dict[str | None, list[Path]]:
    named = defaultdict(list)
    for path in paths:
        named[split_named(name_of(path))].append(path)
    return {split: found for split, found in named.items() if split}


def _columns(
    path: Path, rows: list[Row], data: ManifestConfig, reads_audio: bool
) -> dict[str, str]:
    """Return the name of the column that fills each role, such as path or speaker."""
    present = list(dict.fromkeys(column for row in rows for column in row.cells))
    is_json = path.suffix.lower() in JSON_SUFFIXES
    sets_are_splits = any(row.cells.get("set", "").lower() in SPLIT_NAMES for row in rows)
    has_start = "start" in present or "offset" in present
    # A duration alone is that of the audio, and must not cut stored frames of another period.
    has_duration = (has_start or (is_json and reads_audio)) and "end" not in present
    phone_columns = ("phones", "text", "phn", "ipa") if is_json else ("phones", "phn", "ipa")
    labels = TEXT_COLUMNS if gives_labels(data) else phone_columns
    wanted = {
        "path": PATH_COLUMNS,
        "phones": (*PHONE_COLUMNS, *labels) if data.units == "ipa" else labels,
        "speaker": ["speaker", "speaker_id", "client_id", "spk_id"],
        "channel": ["channel"] if reads_audio else [],
        "split": ["split", "set"] if sets_are_splits else ["split"],
        "start": ["start", "offset"],
        "end": ["end"],
        "duration": ["duration"] if has_duration else [],
    }
    columns = {
        role: next(name for name in names if name in present)
        for role, names in wanted.items()
        if any(name in present for name in names)
    }
    if "path" not in columns:
        raise UserError(f"{path} has no audio_filepath or path, only {', '.join(present)}")
    if "phones" not in columns and gives_labels(data):
        raise UserError(f"{path} has no text, for data.lexicon or data.units to turn into labels")
    if "phones" not in columns:
        raise WordsWithoutPhones(
            f"{path} has no phones. For words in a column called text, add data.lexicon=FILE "
            "or data.units=characters; for IPA there, data.units=ipa"
        )
    filled = {column for row in rows for column, cell in row.cells.items() if cell}
    if unread := [name or "(untitled)" for name in present if name in filled - {*columns.values()}]:
        log.warning("%s: left unread: %s", path, ", ".join(unread))
    return columns


def _usable(path: Path, rows: list[Row], columns: dict[str, str]) -> list[Row]:
    """Return the rows without those of pauses and of untranscribed recordings."""
    needed = [columns["phones"]]
    if columns["path"] == "audio_file" and "split" in columns:
        needed.append(columns["split"])  # Common Voice leaves it empty where it is unsure of a row
    for column in needed:
        empty = {
            row.line for row in rows if not (row.problem or visible(row.cells.get(column, "")))
        }
        if len(empty) == len(rows):
            raise UserError(f"{path}, line {rows[0].line}: no {column}, and no other row has any")
        if empty:
            message = "%s: left out %d row(s) with no %s, such as line %d"
            log.warning(message, path, len(empty), column, min(empty))
        rows = [row for row in rows if row.line not in empty]
    return rows


def _utterance(
    table: Path,
    row: Row,
    columns: dict[str, str],
    split: str | None,
    is_spaced: bool,
    reads_audio: bool,
) -> Utterance:
    if row.problem:
        raise UserError(row.problem)
    cells = defaultdict(str, {role: row.cells.get(name, "") for role, name in columns.items()})
    for role in ("path", "phones"):
        if not visible(cells[role]).strip() or "\0" in cells[role]:
            raise UserError(f"no {columns[role]}")
    row_split = SPLIT_NAMES.get(cells["split"].lower()) if "split" in columns else split or "train"
    if row_split is None or (split or row_split) != row_split:
        allowed = f"{split}, as its file is" if split else "train, valid or test"
        raise UserError(f"the split is {cells['split']!r}, and must be {allowed}")
    name = cells["path"].replace("\\", "/")
    path = _audio_path(table.parent, name)
    span = _span(cells)
    if span and reads_audio:
        span = unless_whole(path, span)
    phones = tuple(visible(cells["phones"]).split())
    is_list = re.match(r"""\[\s*['"].*['"]\s*[,\]]""", cells["phones"])
    if is_list or (is_spaced and re.search(r"\S,", cells["phones"])):
        raise UserError(
            f"{cells['phones'][:40]} is written as a list; put only spaces between phones"
        )
    identifier, channel = f"{name}@{span.start}" if span else name, _channel(cells["channel"])
    if channel is not None:
        identifier += f"#{channel + 1}"
    place = f"{table}, line {row.line}"
    return Utterance(
        identifier, path, cells["speaker"], phones, row_split, span, channel, place=place
    )


def _channel(cell: str) -> int | None:
    """Return the channel's index from 0. The cell counts from 1, and may be written as 1.0."""
    if not cell:
        return None
    if number := re.fullmatch(r"0*([1-9]\d{0,3})([.,]0+)?", cell):
        return int(number[1]) - 1
    if cell.lower() in _CHANNEL_NAMES:
        return _CHANNEL_NAMES[cell.lower()] - 1
    raise UserError(f"the channel is {cell[:40]!r}, and must be a number from 1, left or right")


def _audio_path(folder: Path, name: str) -> Path:
    """Find a recording. Common Voice uses clips/ or audios/, and NeMo the working folder."""
    places = [folder / inner / name for inner in ("", "clips", "audios")] + [Path(name).absolute()]
    if name.startswith("~/"):
        places.append(Path(name).expanduser())
    return next(filter(os.path.isfile, places), places[0])


def _span(cells: dict[str, str]) -> Span | None:
    """Return the row's span, or None if it has neither a start nor an end."""
    end = cells["end"]
    if cells["duration"]:
        start = seconds_in(cells["start"] or "0", "start")
        end = f"{start + seconds_in(cells['duration'], 'duration'):.9f}"
    span = span_between(cells["start"], end)
    return None if span == Span(0, None) else span
