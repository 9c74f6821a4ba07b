"""Print each recording's path, a tab and its phones; with --samples, a tab and a confidence too.

examples:
  vinn transcribe RUN one.wav two.flac
  vinn transcribe RUN one.wav --samples 16
  vinn transcribe RUN one.wav --format ctm decoding.method=prefix_search
"""

import argparse
import json
import re
from pathlib import Path

from vinn_cli.commands.arguments import add_run, add_samples, open_run
from vinn_cli.console import printable
from vinn_cli.errors import UserError, listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "audio",
        nargs="+",
        metavar="AUDIO",
        help="WAV, FLAC, SPHERE, Opus and more; or key=value, for another decoder or device",
    )
    add_samples(parser)
    parser.add_argument(
        "--format",
        choices=["text", "json", "ctm"],
        default="text",
        help="json and ctm give each phone's time and confidence",
    )


def run(arguments: argparse.Namespace) -> None:
    overrides = [word for word in arguments.audio if _is_setting(word)]
    names = [word for word in arguments.audio if word not in overrides]
    if not names:
        raise UserError("name at least one recording; see `vinn transcribe --help`")
    stored = open_run(arguments, overrides)

    from vinn_cli.recognition.trained import Trained
    from vinn_cli.speech.audio import BadAudio

    problems, records = [], []
    with stored.loaded() as recogniser:
        for name in names:
            try:
                phones, confidence = Trained(recogniser).align(name, samples=arguments.samples)
            except BadAudio as error:
                problems.append(str(error))
                continue
            if arguments.format == "json":
                each = [phone._asdict() for phone in phones]
                records.append({"path": name, "confidence": confidence, "phones": each})
            elif arguments.format == "ctm":
                # A blank would start another field, and a semicolon a comment.
                recording = printable(re.sub(r"\s|^;", "_", Path(name).stem))
                for phone, start, end, sureness in phones:
                    times = f"{start:.3f} {end - start:.3f}"
                    print(f"{recording} 1 {times} {printable(phone)} {sureness:.3f}")
            else:
                fields = [name, " ".join(phone.phone for phone in phones)]
                fields += [f"{confidence:.3f}"] if arguments.samples else []
                print(printable("\t".join(fields)), flush=True)
    if arguments.format == "json":
        print(json.dumps(records, indent=1, allow_nan=False))
    if problems:
        raise UserError(f"{len(problems)} file(s) not transcribed:{listed(problems)}")


def _is_setting(word: str) -> bool:
    is_like_one = re.match(r"\+*(data|decoding|trainer|model|features)[\w.]*=", word)
    return bool(is_like_one) and not Path(word).exists()
