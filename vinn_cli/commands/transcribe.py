"""Print each recording's path, a tab and its phones; with --samples, a tab and a confidence too.

examples:
  vinn transcribe english one.wav two.flac
  vinn transcribe model.vinn FOLDER
  vinn transcribe RUN one.wav --samples 16
  vinn transcribe RUN one.wav --format ctm decoding.method=prefix_search
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

from vinn_cli.commands.arguments import add_run, add_samples, number, open_run
from vinn_cli.console import printable
from vinn_cli.errors import UserError, listed
from vinn_cli.speech.audio_names import recordings_at


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "audio",
        nargs="+",
        metavar="AUDIO",
        help="a recording of any length, a folder of them, or key=value for another decoder",
    )
    add_samples(parser)
    parser.add_argument(
        "--whole", action="store_true", help="hear everything, with no detector of speech"
    )
    parser.add_argument(
        "--channel", type=number(int, 1), metavar="N", help="from 1 (default: all, mixed)"
    )
    parser.add_argument(
        "--format",
        choices=["text", "json", "ctm"],
        default="text",
        help="json and ctm give each phone's time and confidence",
    )


def run(arguments: argparse.Namespace) -> None:
    overrides = [word for word in arguments.audio if _is_setting(word)]
    names = [name for word in arguments.audio if word not in overrides for name in _files(word)]
    if not names:
        raise UserError("name at least one recording; see `vinn transcribe --help`")
    stored = open_run(arguments, overrides)

    from vinn_cli.recognition.trained import transcription_and_speech
    from vinn_cli.speech.formats.audio_file import BadAudio

    problems, records = [], []
    if arguments.format == "ctm":
        ctm_names = _ctm_names(names)
        names = sorted(ctm_names, key=ctm_names.__getitem__)  # sclite wants them in this order
    with stored.loaded() as loaded:
        for name in names:
            try:
                (phones, confidence), speech = transcription_and_speech(
                    loaded, name, None, arguments.samples, arguments.whole, arguments.channel
                )
            except BadAudio as error:
                problems.append(str(error))
                continue
            if arguments.format == "json":
                records.append(
                    {
                        "path": name,
                        "confidence": confidence,
                        "phones": [phone._asdict() for phone in phones],
                        "speech": [interval._asdict() for interval in speech],
                    }
                )
            elif arguments.format == "ctm":
                for phone, start, end, sureness in phones:
                    times = f"{start:.3f} {end - start:.3f}"
                    where = f"{ctm_names[name]} {arguments.channel or 1} {times}"
                    print(f"{where} {printable(phone)} {sureness:.3f}")
            else:
                fields = [name, " ".join(phone.phone for phone in phones)]
                fields += [f"{confidence:.3f}"] if arguments.samples else []
                print(printable("\t".join(fields)), flush=True)
    if arguments.format == "json":
        print(json.dumps(records, indent=1, allow_nan=False))
    if problems:
        raise UserError(f"{len(problems)} file(s) not transcribed:{listed(problems)}")


def _files(word: str) -> list[str]:
    path = Path(word).expanduser()
    return list(map(str, recordings_at(path))) if path.is_dir() else [word]


def _ctm_names(names: list[str]) -> dict[str, str]:
    """Each file's stem, behind as many of its folders as tell it apart, or else with a number."""
    paths = {name: Path(name).absolute().with_suffix("").parts for name in names}
    chosen: dict[str, str] = {}
    taken: Counter[str] = Counter()
    for depth in range(1, max(map(len, paths.values())) + 1):
        # A blank would start another field, and a semicolon a comment.
        ends = {
            name: printable(re.sub(r"\s|^;", "_", "_".join(parts[-depth:])))
            for name, parts in paths.items()
            if name not in chosen
        }
        distinct = Counter(end for end, _ in {(ends[name], paths[name]) for name in ends})
        chosen |= {name: end for name, end in ends.items() if distinct[end] == 1}
    for name in paths:
        taken[end := chosen.get(name, "recording")] += 1
        chosen[name] = end if taken[end] == 1 else f"{end}#{taken[end]}"
    return chosen


def _is_setting(word: str) -> bool:
    is_like_one = re.match(r"\+*(data|decoding|trainer|model|features)[\w.]*=", word)
    return bool(is_like_one) and not Path(word).exists()
