"""The reader for TIMIT, in any of the layouts that copies of it come in."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from vinn_cli.audio.reading import BadAudio, check_audio
from vinn_cli.data.corpora import timit_protocol as protocol
from vinn_cli.data.corpora.disk import contents, walk
from vinn_cli.data.corpus import Corpus, Utterance
from vinn_cli.utils.errors import UserError, listed
from vinn_cli.utils.text_files import read_text

_SPEAKER = re.compile(r"(?:dr\d[-_])?([fm][a-z0-9]{3,}\d)")
_FILE = re.compile(r"(s[ix]\d+)\.(phn|wav|wav\.wav|sph|flac)")


class _Speaker(NamedTuple):
    folder: Path
    part: str | None  # train or test; the public sample has neither
    sentences: dict[str, dict[str, Path]]  # each sentence's files, by suffix


def read_timit(root: Path, split: str) -> Corpus:
    speakers = _find_speakers(root)
    if split == "speakers":
        chosen = dict.fromkeys(speakers, "train")
    else:
        chosen = _standard_speakers(root, speakers, split)
    utterances, problems = [], []
    for name, speakers_split in chosen.items():
        for sentence, files in speakers[name].sentences.items():
            try:
                audio = _choose_audio(files)
            except UserError as error:
                problems.append(str(error))
                continue
            try:
                phones = _read_phones(audio, files.get("phn"))
            except UserError as error:
                phones = ()  # kept, so that its audio is checked in the same pass
                problems.append(str(error))
            utterances.append(Utterance(f"{name}_{sentence}", audio, name, phones, speakers_split))
    if split == "graves":
        utterances = protocol.with_graves_validation(utterances)
    return Corpus("timit", utterances, problems, protocol.PHONES, split != "speakers")


def _find_speakers(root: Path) -> dict[str, _Speaker]:
    speakers: dict[str, _Speaker] = {}
    copies, twice = set(), []
    for folder, names in walk(root):
        speaker = _SPEAKER.fullmatch(folder.name.lower())
        sentences: dict[str, dict[str, Path]] = defaultdict(dict)
        for name in names:
            if file := _FILE.fullmatch(name.lower()):
                sentences[file[1]][file[2]] = folder / name
        if not speaker or not sentences:
            continue
        top = folder.parent
        if re.fullmatch(r"dr\d", top.name.lower()):
            top = top.parent
        part = top.name.lower() if top.name.lower() in ("train", "test") else None
        copies.add(top.parent if part else top)
        if speaker[1] in speakers:
            twice += [speakers[speaker[1]].folder, folder]
        speakers[speaker[1]] = _Speaker(folder, part, sentences)
    if not speakers:
        raise UserError(
            f"no TIMIT under {root}: found no speaker's folder, such as TRAIN/DR1/FCJF0, with "
            f".PHN and .WAV files. It holds {contents(root)}"
        )
    if len(copies) > 1 or twice:
        places = sorted(copies) if len(copies) > 1 else twice[:2]
        raise UserError(
            f"more than one copy of TIMIT under {root}; point data.root at one:"
            + listed([str(place) for place in places])
        )
    return speakers


def _standard_speakers(root: Path, speakers: dict[str, _Speaker], split: str) -> dict[str, str]:
    chosen = {name: "train" for name, speaker in speakers.items() if speaker.part == "train"}
    lacks = []
    if len(chosen) != protocol.TRAIN_SPEAKERS:
        lacks.append(f"TRAIN has {len(chosen)} speakers, not {protocol.TRAIN_SPEAKERS}")
    wanted = {"test": ("core test", protocol.CORE_TEST)}
    if split == "kaldi":
        wanted["valid"] = ("development", protocol.KALDI_DEVELOPMENT)
    for speakers_split, (title, names) in wanted.items():
        found = {name for name in names if name in speakers and speakers[name].part == "test"}
        chosen |= dict.fromkeys(sorted(found), speakers_split)
        if missing := sorted(names - found):
            some = ", ".join([*missing[:6], "..."] if len(missing) > 6 else missing)
            lacks.append(f"{len(missing)} of the {len(names)} {title} speakers are missing: {some}")
    counts = {name: len(speakers[name].sentences) for name in chosen}
    lacks += [
        f"{speakers[name].folder} has {count} SI and SX sentences, not {protocol.SENTENCES_EACH}"
        for name, count in counts.items()
        if count != protocol.SENTENCES_EACH
    ]
    if lacks:
        raise UserError(
            f"{root} is a partial or altered copy of TIMIT, with {len(speakers)} speakers:"
            f"{listed(lacks)}\nAdd data.split=speakers to hold out speakers from what is there."
        )
    return chosen


def _choose_audio(files: dict[str, Path]) -> Path:
    """Return the first readable file among an original and its converted copies."""
    candidates = [path for suffix, path in sorted(files.items()) if suffix != "phn"]
    if not candidates:
        raise UserError(f"{files['phn']}: no .WAV file beside it")
    for path in candidates if len(candidates) > 1 else []:
        try:
            check_audio(path)
        except BadAudio:
            continue
        return path
    return candidates[0]


def _read_phones(audio: Path, labels: Path | None) -> tuple[str, ...]:
    """Return the folded phones. CTC needs only their order, so their times are not read."""
    if labels is None:
        raise UserError(f"{audio}: no .PHN file beside it")
    phones = []
    for number, line in enumerate(read_text(labels).lower().splitlines(), start=1):
        fields = line.split()
        if not fields:
            continue
        if len(fields) != 3:
            raise UserError(
                f"{labels}, line {number}: expected start, end and phone: {line[:40]!r}"
            )
        if fields[2] not in protocol.FOLDING:
            raise UserError(f"{labels}, line {number}: unknown phone {fields[2]!r}")
        if phone := protocol.FOLDING[fields[2]]:
            phones.append(phone)
    if not phones:
        raise UserError(f"{labels}: no phones")
    return tuple(phones)
