"""Print each recording's path, a tab and its phones; with --samples, a tab and a confidence too.

examples:
  vinn transcribe RUN one.wav two.flac
  vinn transcribe RUN one.wav --samples 16
"""

import argparse
from pathlib import Path

from vinn_cli.commands.arguments import add_run, add_samples, open_run
from vinn_cli.console import printable
from vinn_cli.errors import UserError, listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "audio", nargs="+", metavar="AUDIO", help="WAV, FLAC, SPHERE, Opus and more"
    )
    add_samples(parser)


def run(arguments: argparse.Namespace) -> None:
    folder, _, settings = open_run(arguments.run, [])

    from vinn_cli.recognition.evaluation import recognise
    from vinn_cli.recognition.recogniser import Recogniser
    from vinn_cli.recognition.runtime import computing
    from vinn_cli.speech.audio import BadAudio, check_audio, read_audio
    from vinn_cli.speech.features import compute_features

    problems = []
    with computing(settings.trainer.threads):
        recogniser = Recogniser.load(folder, settings)
        for name in arguments.audio:
            try:
                check_audio(Path(name))
                samples, rate, _ = read_audio(Path(name))
            except BadAudio as error:
                problems.append(str(error))
                continue
            features = compute_features(samples, rate, settings.features)
            (phones,), confidences = recognise(recogniser, [features], arguments.samples)
            fields = [name, " ".join(phones), *(f"{value:.3f}" for value in confidences)]
            print(printable("\t".join(fields)), flush=True)
    if problems:
        raise UserError(f"{len(problems)} file(s) not transcribed:{listed(problems)}")
