"""The reader for Kaldi's data folders.

Each split has a folder with wav.scp, text, utt2spk and optionally segments. For precomputed
features, feats.scp takes the place of wav.scp and segments.
"""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vinn_cli.audio.reading import unless_whole
from vinn_cli.audio.source import Source, span_between
from vinn_cli.config.data import FolderCorpusConfig
from vinn_cli.data.corpora.disk import contents, walk
from vinn_cli.data.corpora.kaldi_scp import file_and_channel, file_and_entry
from vinn_cli.data.corpus import SPLIT_NAMES, Corpus, Utterance, split_named
from vinn_cli.data.labels import labelled
from vinn_cli.phones.spelling import visible
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.text_files import read_lines

log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    place: str
    value: str


def read_kaldi(data: FolderCorpusConfig, reads_audio: bool = True) -> Corpus:
    script = "wav.scp" if reads_audio else "feats.scp"
    utterances, problems = [], []
    for split, folder in _split_folders(data.root, script).items():
        reader = _Folder(folder, data.root, script)
        utterances += reader.utterances(split)
        problems += reader.problems
    folder = data.root.parent if data.root.name.lower() == "data" else data.root
    name = data.title or folder.name or data.root.name
    return labelled(Corpus(name, utterances, problems), data)


def _folders_with(root: Path, script: str) -> list[Path]:
    return [folder for folder, names in walk(root) if script in map(str.lower, names)]


def _split_folders(root: Path, script: str) -> dict[str, Path]:
    found = _folders_with(root, script)
    if not found and _folders_with(root, "feats.scp"):
        raise UserError(f"{root} has no wav.scp, and its feats.scp needs features=precomputed")
    if not found:
        raise UserError(
            f"no Kaldi folder under {root}: found no {script}. It holds {contents(root)}"
        )
    if root in found:
        return {"train": root}
    named = defaultdict(list)
    for folder in found:
        if split := split_named(folder.name):
            named[split].append(folder)
    chosen = {}
    for split, folders in named.items():
        folders = [folder for folder in folders if folder.name.lower() in SPLIT_NAMES] or folders
        if len(folders) > 1:
            raise UserError(
                f"{' and '.join(map(str, folders))} could each be the {split} set: point data.root "
                "at a folder that holds one train, dev and test, or links of those names"
            )
        chosen[split] = folders[0]
    # A split whose features were never computed must not be replaced in silence by a made one.
    others = _folders_with(root, "wav.scp") if script == "feats.scp" else []
    # Kaldi's folder scripts leave parts of a folder inside it, as in train/split4/1.
    unread = [
        str(folder)
        for folder in dict.fromkeys(found + others)
        if not any(map(folder.is_relative_to, chosen.values()))
    ]
    if not chosen:
        raise UserError(f"no folder under {root} is named train, dev or test: {', '.join(unread)}")
    if unread:
        log.warning("left unread: %s", ", ".join(unread))
    return chosen


@dataclass
class _Folder:
    path: Path
    root: Path
    script: str  # wav.scp or feats.scp
    problems: list[str] = field(default_factory=list)
    _found: dict[str, Path] = field(default_factory=dict)  # as many lines name one archive

    def utterances(self, split: str) -> list[Utterance]:
        sources, texts, speakers = self._sources(), self._table("text"), self._table("utt2spk")
        if not texts:
            raise UserError(f"{self.path / 'text'} is missing or empty")
        if self._lists_utterances == "wav.scp" and sources.keys().isdisjoint(texts):
            raise UserError(
                f"{self.path}: wav.scp names none of the utterances in text, and segments, "
                "which would link the two, is missing or empty"
            )
        for name in sorted(sources.keys() - texts.keys()):
            self.problems.append(f"{self.path / 'text'}: no line for {name}")
        utterances, empty = [], []
        for name, (place, text) in texts.items():
            if name not in sources:
                self.problems.append(f"{place}: {name} is not in {self._lists_utterances}")
            elif speakers and name not in speakers:
                self.problems.append(f"{place}: {name} is not in utt2spk")
            elif not (words := tuple(visible(text).split())):
                empty.append(place)
            elif source := sources[name]:
                speaker = speakers[name].value if speakers else ""
                path, span, channel, entry = source
                utterances.append(
                    Utterance(
                        name, path, speaker, words, split, span, channel, place=place, entry=entry
                    )
                )
        if len(empty) == len(texts):
            raise UserError(f"{self.path / 'text'} has no text after any utterance's name")
        if empty:
            log.warning("left out %d utterance(s) with no text, such as %s", len(empty), empty[0])
        return utterances

    def _table(self, name: str) -> dict[str, _Entry]:
        """Return a file's lines, keyed by their first field. Notepad may have added .txt."""
        files = [
            file
            for file in sorted(self.path.iterdir())
            if file.name.lower() in (name, f"{name}.txt")
        ]
        entries: dict[str, _Entry] = {}
        for number, line in enumerate(read_lines(files[0]) if files else [], start=1):
            if fields := line.strip().split(maxsplit=1):
                entry = _Entry(f"{files[0]}, line {number}", "".join(fields[1:]))
                if entries.setdefault(fields[0], entry).value != entry.value:
                    self.problems.append(f"{entry.place}: {fields[0]} has an earlier line too")
        return entries

    def _sources(self) -> dict[str, Source | None]:
        """Return each utterance's source, or None where a problem has been recorded."""
        recordings: dict[str, Source | None] = {}
        for name, (place, entry) in self._table(self.script).items():
            recordings[name] = None
            try:
                recordings[name] = self._source_in(entry)
            except UserError as error:
                self.problems.append(f"{place}: {error}")
        if not recordings:
            raise UserError(f"{self.path / self.script} is empty")
        # The matrices of feats.scp are those of utterances, and so are already cut.
        segments = self._table("segments") if self.script == "wav.scp" else {}
        self._lists_utterances = "segments" if segments else self.script
        sources: dict[str, Source | None] = dict.fromkeys(segments)
        for name, (place, entry) in segments.items():
            try:
                sources[name] = _segment(entry.split(), recordings)
            except UserError as error:
                self.problems.append(f"{place}: {error}")
        return sources or recordings

    def _source_in(self, text: str) -> Source:
        if self.script == "wav.scp":
            file, channel = file_and_channel(text)
            return Source(self._find(file), channel=channel)
        file, entry = file_and_entry(text)
        return Source(self._find(file), entry=entry)

    def _find(self, file: str) -> Path:
        """Find a file. A relative path starts where Kaldi's scripts ran, usually further up."""
        if not file or "\0" in file:
            raise UserError("expected a recording's name and then its file")
        if file in self._found:
            return self._found[file]
        bases = (self.path, self.root, self.path.parent, self.path.parent.parent, Path.cwd())
        places = [base / file.replace("\\", "/") for base in bases]
        if found := next(filter(Path.is_file, places), None):
            return self._found.setdefault(file, found)
        raise UserError(f"no file {file}")


def _segment(fields: list[str], recordings: dict[str, Source | None]) -> Source | None:
    if len(fields) not in (3, 4) or not all(map(str.isdecimal, fields[3:])):
        raise UserError("expected an utterance, a recording, a start, an end and perhaps a channel")
    name, start, end, *channel = fields
    if name not in recordings:
        raise UserError(f"{name} is not in wav.scp")
    if (whole := recordings[name]) and channel:  # Kaldi counts from 0, among wav.scp's channels
        if whole.channel is not None and int(channel[0]):
            raise UserError(
                f"wav.scp gives one channel of {name}, so there is no channel {channel[0]}"
            )
        whole = whole._replace(channel=whole.channel or int(channel[0]))
    return whole and whole._replace(span=unless_whole(whole.path, span_between(start, end)))
