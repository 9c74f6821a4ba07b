"""Print each recording's path, a tab and its phones; with --samples, a tab and a confidence too.

examples:
  vinn transcribe english one.wav two.flac
  vinn transcribe english FOLDER --ipa --format textgrid --output FOLDER
  vinn transcribe RUN one.wav --samples 16
  vinn transcribe model.vinn one.wav --format ctm decoding.method=prefix_search
"""

import argparse
import json
from typing import TYPE_CHECKING

from vinn_cli.annotations import SUFFIXES
from vinn_cli.annotations.seal import Part, digest_of
from vinn_cli.annotations.tiers import Label, Tier
from vinn_cli.commands import annotating
from vinn_cli.commands.annotation_files import AnnotationFiles
from vinn_cli.commands.arguments import add_run, open_on_free_cores
from vinn_cli.utils.errors import UserError, explain, listed
from vinn_cli.utils.spreadsheet import line_text

if TYPE_CHECKING:
    from vinn_cli.inference.transcription import Phone


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "audio",
        nargs="+",
        metavar="AUDIO",
        help="a recording of any length, a folder of them, or key=value for another decoder",
    )
    annotating.add_hearing(parser, "all but text give each phone's times and confidence")


def run(arguments: argparse.Namespace) -> None:
    overrides = list(filter(annotating.is_setting, arguments.audio))
    recordings = annotating.recordings_named(w for w in arguments.audio if w not in overrides)
    if not recordings:
        raise UserError("name at least one recording; see `vinn transcribe --help`")
    form, files = annotating.format_of(arguments), None
    if form in SUFFIXES:
        files = AnnotationFiles(form, arguments.output, recordings, arguments.force)
    stored, ctm_names = open_on_free_cores(arguments, overrides), annotating.ctm_names(recordings)

    from vinn_cli.alignment.timing import with_boundaries
    from vinn_cli.audio.formats.audio_file import BadAudio
    from vinn_cli.inference.outputs import RecordingOutputs
    from vinn_cli.inference.transcription import recognised

    problems, records = [], []
    with stored.loaded() as loaded:
        shown, decode = annotating.shown_phones(arguments, loaded), loaded.model.decoder()
        job = digest_of([annotating.job_of(arguments, loaded), arguments.channel])
        part, target = Part(channel=arguments.channel, job=job), None
        for name in ctm_names if form == "ctm" else recordings:
            try:
                if files and not (target := files.target(name, part, f"channel{part.channel}")):
                    continue
                outputs = RecordingOutputs(
                    loaded, name, None, arguments.samples, arguments.whole, arguments.channel
                )
                heard = recognised(outputs, decode)
                heard = heard if form == "text" else with_boundaries(outputs, heard)
                phones = [p._replace(phone=shown.get(p.phone, p.phone)) for p in heard.phones]
                if files and target:
                    files.write(target, _tiers(phones), outputs.survey.seconds)
                    continue
            except BrokenPipeError:
                raise
            except (BadAudio, OSError) as error:
                problems.append(explain(error))
                continue
            if form == "json":
                records.append(
                    {
                        "path": name,
                        "confidence": heard.confidence,
                        "phones": [phone._asdict() for phone in phones],
                        "speech": [interval._asdict() for interval in outputs.survey.speech],
                    }
                )
            elif form == "ctm":
                for one in phones:
                    where = ctm_names[name], arguments.channel or 1
                    print(annotating.ctm_line(*where, one.phone, one[1:]))
            else:
                fields = [name, " ".join(phone.phone for phone in phones)]
                fields += [f"{heard.confidence:.3f}"] if arguments.samples else []
                print(line_text(fields), flush=True)
    if form == "json":
        print(json.dumps(records, indent=1, allow_nan=False))
    if files:
        files.report_kept()
    if problems:
        raise UserError(f"{len(problems)} file(s) not transcribed:{listed(problems)}")


def _tiers(phones: list["Phone"]) -> list[Tier]:
    return [
        Tier("phones", [Label(one.start, one.end, one.phone) for one in phones]),
        Tier("scores", [Label(one.start, one.end, f"{one.confidence:.2f}") for one in phones]),
    ]
