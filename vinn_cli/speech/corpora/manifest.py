"""A list of recordings, or of spans of them, with their phones or words."""

import logging
import unicodedata
from collections import defaultdict
from pathlib import Path

from vinn_cli import config
from vinn_cli.errors import UserError
from vinn_cli.speech.audio import unless_whole
from vinn_cli.speech.corpora.disk import contents
from vinn_cli.speech.corpora.labels import gives_labels, labelled
from vinn_cli.speech.corpora.tables import JSON_SUFFIXES, PATH_COLUMNS, Row, read_rows
from vinn_cli.speech.corpus import (
    SPLIT_NAMES,
    Corpus,
    Span,
    Utterance,
    seconds_in,
    span_between,
    split_named,
)

log = logging.getLogger(__name__)

_SUFFIXES = (".tsv", ".csv", *JSON_SUFFIXES)


def read_manifest(data: config.Manifest) -> Corpus:
    utterances, problems, label_columns = [], [], set()
    for path, split in _files(data):
        rows = read_rows(path)
        if not rows:
            raise UserError(f"{path} has no rows")
        columns = _columns(path, rows, data)
        label_columns.add(columns["phones"])
        for row in rows:
            try:
                utterances.append(_utterance(path.parent, row, columns, split))
            except UserError as error:
                problems.append(f"{path}, line {row.line}: {error}")
    is_unnamed = data.path.stem.lower() in ("manifest", "manifests")
    name = data.title or (is_unnamed and data.path.parent.name) or data.path.stem
    corpus = Corpus(name, utterances, problems)
    return labelled(corpus, data) if "text" in label_columns else corpus


def _files(data: config.Manifest) -> list[tuple[Path, str | None]]:
    """Each with the split that all its rows are in, if it has one."""
    extra = [(data.valid_path, "valid"), (data.test_path, "test")]
    files: list[tuple[Path, str | None]] = [(path, split) for path, split in extra if path]
    if not data.path.is_dir():
        return [(data.path, None), *files]
    given = {split for _, split in files}
    named = defaultdict(list)
    for path in sorted(data.path.glob("[!.]*")):
        if path.suffix.lower() in _SUFFIXES and split_named(path.stem) not in (None, *given):
            named[split_named(path.stem)].append(path)
    if not named:
        raise UserError(
            f"data.path: {data.path} is a folder with no file named for a split, such as train.tsv "
            f"or train.jsonl; it holds {contents(data.path)}"
        )
    for split, paths in named.items():
        if len(paths) > 1:
            raise UserError(
                f"{' and '.join(map(str, paths))} are both named for the {split} set: choose with "
                "data.path, data.valid_path and data.test_path"
            )
    return [*((paths[0], split) for split, paths in named.items()), *files]


def _columns(path: Path, rows: list[Row], data: config.Manifest) -> dict[str, str]:
    """Which of the file's columns gives each thing that is read."""
    present = list(dict.fromkeys(column for row in rows for column in row.cells))
    is_json = path.suffix.lower() in JSON_SUFFIXES
    sets_are_splits = any(row.cells.get("set", "").lower() in SPLIT_NAMES for row in rows)
    has_start = "start" in present or "offset" in present
    wanted = {
        "path": PATH_COLUMNS,
        "phones": ["text"] if gives_labels(data) else ["phones"] + ["text"] * is_json,
        "speaker": ["speaker", "speaker_id"],
        "split": ["split"] + ["set"] * sets_are_splits,
        "start": ["start", "offset"],
        "end": ["end"],
        "duration": ["duration"] * ((is_json or has_start) and "end" not in present),
    }
    columns = {
        role: next(name for name in names if name in present)
        for role, names in wanted.items()
        if any(name in present for name in names)
    }
    if "path" not in columns:
        raise UserError(f"{path} has no audio_filepath or path, only {', '.join(present)}")
    if "phones" not in columns:
        raise UserError(
            f"{path} has no text, for data.lexicon or data.units=characters to turn into labels"
            if gives_labels(data)
            else f"{path} has no phones. For words in a column called text, add data.lexicon=FILE "
            "or data.units=characters"
        )
    filled = {column for row in rows for column, cell in row.cells.items() if cell}
    if unread := [name or "(untitled)" for name in present if name in filled - {*columns.values()}]:
        log.warning("%s: left unread: %s", path, ", ".join(unread))
    return columns


def _utterance(folder: Path, row: Row, columns: dict[str, str], split: str | None) -> Utterance:
    if row.problem:
        raise UserError(row.problem)
    cells = defaultdict(str, {role: row.cells.get(name, "") for role, name in columns.items()})
    for role in ("path", "phones"):
        if not cells[role] or "\0" in cells[role]:
            raise UserError(f"no {columns[role]}")
    row_split = SPLIT_NAMES.get(cells["split"].lower()) if "split" in columns else split or "train"
    if row_split is None or (split or row_split) != row_split:
        allowed = f"{split}, as its file is" if split else "train, valid or test"
        raise UserError(f"the split is {cells['split']!r}, and must be {allowed}")
    name = cells["path"].replace("\\", "/")
    span = unless_whole(folder / name, _span(cells))
    phones = tuple(unicodedata.normalize("NFC", cells["phones"]).split())
    identifier = f"{name}@{span.start}" if span else name
    return Utterance(identifier, folder / name, cells["speaker"], phones, row_split, span)


def _span(cells: dict[str, str]) -> Span:
    if not cells["duration"]:
        return span_between(cells["start"], cells["end"])
    end = seconds_in(cells["start"] or "0", "start") + seconds_in(cells["duration"], "duration")
    return span_between(cells["start"], f"{end:.9f}")
