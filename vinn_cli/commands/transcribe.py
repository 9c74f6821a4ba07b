"""Recognise the phones in recordings.

Each line has a recording's path, a tab and its phones. --samples adds a tab and a confidence.

examples:
  vinn transcribe english one.wav two.flac
  vinn transcribe english FOLDER --ipa --format textgrid --output FOLDER
  vinn transcribe RUN one.wav --samples 16
  vinn transcribe model.vinn one.wav --format ctm decoding.method=prefix_search
"""

import argparse
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from vinn_cli.annotations import SUFFIXES
from vinn_cli.annotations.seal import Part, digest_of
from vinn_cli.annotations.tiers import Label, Tier
from vinn_cli.commands import annotating
from vinn_cli.commands.annotation_files import AnnotationFiles
from vinn_cli.commands.arguments import add_run, open_on_free_cores
from vinn_cli.config.features import require_audio
from vinn_cli.utils.errors import UserError, listed
from vinn_cli.utils.spreadsheet import line_text

if TYPE_CHECKING:
    from vinn_cli.inference.transcription import Phone


class _Hypothesis(NamedTuple):
    phones: list["Phone"]
    confidence: float
    speech: list[dict[str, float]]  # the intervals that voice activity detection found


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "audio",
        nargs="+",
        metavar="AUDIO",
        help="a recording of any length, a folder of them, or key=value to change the decoder",
    )
    annotating.add_shared_arguments(
        parser, "every format but text gives each phone's times and confidence"
    )


def run(arguments: argparse.Namespace) -> None:
    overrides, recordings = annotating.overrides_and_recordings(arguments.audio)
    if not recordings:
        raise UserError("name at least one recording; see `vinn transcribe --help`")
    form, files = annotating.format_of(arguments), None
    if form in SUFFIXES:
        files = AnnotationFiles(form, arguments.output, recordings, arguments.force)
    stored = open_on_free_cores(arguments, overrides)
    require_audio(stored.settings.features, "transcribe")
    printer = _Printer(form, recordings, arguments)

    from vinn_cli.alignment.timing import with_boundaries
    from vinn_cli.audio.formats.audio_file import BadAudio
    from vinn_cli.inference.outputs import RecordingOutputs
    from vinn_cli.inference.transcription import recognised

    problems: list[str] = []
    with stored.loaded() as loaded:
        shown, decode = annotating.shown_phones(arguments, loaded), loaded.model.decoder()
        job = digest_of([annotating.job_of(arguments, loaded), arguments.channel])
        part = Part(channel=arguments.channel, job=job)

        def transcribe(name: str) -> _Hypothesis | None:
            """Return the hypothesis to print, or None if the output is an annotation file."""
            target = files.target(name, part, f"channel{part.channel}") if files else None
            if files and not target:
                return None
            outputs = RecordingOutputs(
                loaded, name, None, arguments.samples, arguments.whole, arguments.channel
            )
            hypothesis = recognised(outputs, decode)
            if form != "text":
                hypothesis = with_boundaries(outputs, hypothesis)
            phones = [p._replace(phone=shown.get(p.phone, p.phone)) for p in hypothesis.phones]
            if files and target:
                files.write(target, _tiers(phones), outputs.survey.seconds)
                return None
            speech = [one._asdict() for one in outputs.survey.speech] if form == "json" else []
            return _Hypothesis(phones, hypothesis.confidence, speech)

        annotating.process_each(
            printer.in_order(),
            transcribe,
            recoverable=BadAudio,
            on_failure=lambda _, reason: problems.append(reason),
            on_result=printer.add,
        )
    printer.finish()
    if files:
        files.report_kept()
    if problems:
        raise UserError(f"{len(problems)} file(s) not transcribed:{listed(problems)}")


class _Printer:
    def __init__(
        self, format_name: str, recordings: Iterable[str], arguments: argparse.Namespace
    ) -> None:
        self._format, self._recordings = format_name, list(recordings)
        self._channel, self._shows_confidence = arguments.channel or 1, bool(arguments.samples)
        self._ctm_names = annotating.ctm_names(self._recordings)
        self._records: list[dict[str, Any]] = []

    def in_order(self) -> list[str]:
        return list(self._ctm_names) if self._format == "ctm" else self._recordings

    def add(self, name: str, hypothesis: _Hypothesis) -> None:
        if self._format == "json":
            self._records.append(
                {
                    "path": name,
                    "confidence": hypothesis.confidence,
                    "phones": [phone._asdict() for phone in hypothesis.phones],
                    "speech": hypothesis.speech,
                }
            )
        elif self._format == "ctm":
            for one in hypothesis.phones:
                print(annotating.ctm_line(self._ctm_names[name], self._channel, one.phone, one[1:]))
        else:
            fields = [name, " ".join(phone.phone for phone in hypothesis.phones)]
            if self._shows_confidence:
                fields.append(f"{hypothesis.confidence:.3f}")
            print(line_text(fields), flush=True)

    def finish(self) -> None:
        if self._format == "json":
            print(json.dumps(self._records, indent=1, allow_nan=False))


def _tiers(phones: list["Phone"]) -> list[Tier]:
    return [
        Tier("phones", [Label(one.start, one.end, one.phone) for one in phones]),
        Tier("scores", [Label(one.start, one.end, f"{one.confidence:.2f}") for one in phones]),
    ]
