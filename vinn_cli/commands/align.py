"""Force-align a transcription: find each phone's times, and how well it fits the audio.

examples:
  vinn align english one.wav --words "hello world"
  vinn align english one.wav --phones "hh ah l ow" --format json
  vinn align english FOLDER --ipa --output DIR        # with a .txt file beside each recording
  vinn align english FOLDER --layout mfa --output DIR # with a tier for each speaker, for FAVE
  vinn align RUN FOLDER --tier text --lexicon FILE --format eaf --output DIR
  vinn align english data=manifest data.path=FILE --output DIR
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from vinn_cli.alignment.messages import warn_of_unknown_words
from vinn_cli.alignment.text.passages import (
    Neighbours,
    Passage,
    Script,
    kind_of_all,
    passages_of_corpus,
    relative_to_corpus,
    script_beside,
    with_kinds,
)
from vinn_cli.alignment.text.phone_matching import Notation
from vinn_cli.alignment.text.reader import TranscriptReader
from vinn_cli.annotations import SUFFIXES
from vinn_cli.annotations.seal import Part, digest_of
from vinn_cli.audio.reading import duration
from vinn_cli.audio.source import Source
from vinn_cli.commands import annotating
from vinn_cli.commands.align_output import Printer, tiers_of
from vinn_cli.commands.annotation_files import AnnotationFiles
from vinn_cli.commands.arguments import add_run, open_on_free_cores
from vinn_cli.config.features import require_audio
from vinn_cli.config.settings import ModelSettings
from vinn_cli.phones.lexicon import read_pronunciations
from vinn_cli.utils.console import progress
from vinn_cli.utils.errors import UserError, listed
from vinn_cli.utils.files import absolute, file_digest

if TYPE_CHECKING:
    from vinn_cli.model.storage import Loaded


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "audio", nargs="+", metavar="AUDIO", help="recordings or folders, or data=... for a corpus"
    )
    given = parser.add_mutually_exclusive_group()
    given.add_argument(
        "--phones", metavar="TEXT", help="the transcription, in the model's phones or in IPA"
    )
    given.add_argument("--words", metavar="TEXT", help="the transcription, in words")
    given.add_argument(
        "--tier",
        metavar="NAME",
        help="read only this tier of the TextGrid or ELAN file beside each recording",
    )
    parser.add_argument(
        "--as",
        dest="kind",
        type=str.lower,
        choices=["words", "phones"],
        help="how to read a transcription in a file (default: by its tier's name, or by its text)",
    )
    parser.add_argument(
        "--layout",
        type=str.lower,
        choices=["mfa"],
        help="write only words and phones, in ARPAbet with stress, as FAVE and new-fave read them",
    )
    parser.add_argument(
        "--lexicon",
        metavar="FILE",
        help="a pronunciation lexicon; an ARPAbet model can do without",
    )
    annotating.add_shared_arguments(parser, "the default, text, has a line for each phone")


def run(arguments: argparse.Namespace) -> None:
    overrides, recordings = annotating.overrides_and_recordings(arguments.audio)
    form, stored = _format_of(arguments), open_on_free_cores(arguments, overrides)
    require_audio(stored.settings.features, "align")
    lexicon = arguments.lexicon and absolute(arguments.lexicon)
    problems: list[str] = []
    if any(word.lstrip("+").startswith("data") for word in overrides):
        if recordings or arguments.phones or arguments.words or arguments.tier or arguments.channel:
            raise UserError(
                "a corpus names its own recordings, channels and text: give data= alone"
            )
        scripts, problems = _from_corpus(stored.settings)
        recordings = relative_to_corpus(list(scripts), stored.settings.data)
        script_of: Callable[[str], Script] = scripts.__getitem__
        lexicon = lexicon or getattr(stored.settings.data, "lexicon", None)
    else:
        scripts, script_of = {}, _from_files(arguments, len(recordings))
    files = None
    if form in SUFFIXES:
        files = AnnotationFiles(form, arguments.output, recordings, arguments.force)
    printer = Printer(form, recordings)

    from vinn_cli.alignment.scripts import ScriptAligner

    with stored.loaded() as loaded:
        reader = _reader_for(loaded, lexicon, arguments)
        in_corpus = [passage for script in scripts.values() for passage in script.passages]
        usual_kind = arguments.kind or kind_of_all("the corpus", in_corpus, reader)
        aligner = ScriptAligner(loaded, reader, arguments.samples, arguments.whole)
        flags = [lexicon and file_digest(lexicon), arguments.kind, arguments.layout]
        job = digest_of([annotating.job_of(arguments, loaded), flags])

        def align(name: str) -> None:
            script = script_of(name)
            seconds = duration(script.passages[0].source)  # refuses a bad recording just once
            title = arguments.tier or f"channel{arguments.channel}"
            part = _part_for(script, arguments, job)
            target = files.target(name, part, title, script.original) if files else None
            if files and not target:
                return
            kind = usual_kind or kind_of_all(name, script.passages, reader)
            script = with_kinds(script, kind, bool(arguments.kind), reader)
            aligned, failures = aligner.align(script)
            problems.extend(_about(source, reason) for source, reason in failures)
            if not (files and target):
                printer.add(name, aligned, script)
            elif aligned:
                # With no digest of the job, the same command tries again and reports the failures.
                part = part.model_copy(update={"job": ""}) if failures else part
                tiers = tiers_of(aligned, script, arguments.layout)
                files.write(target._replace(part=part), tiers, seconds)

        annotating.process_each(
            progress(printer.in_order(), "recordings"),
            align,
            recoverable=UserError,
            on_failure=lambda name, reason: problems.append(_about(name, reason)),
        )
    printer.finish()
    reader.report_substitutions()
    warn_of_unknown_words(aligner.unknown_words)
    if files:
        files.report_kept()
    if problems:
        raise UserError(f"{len(problems)} transcription(s) not aligned:{listed(problems)}")


def _format_of(arguments: argparse.Namespace) -> str:
    if arguments.kind and (arguments.phones is not None or arguments.words is not None):
        raise UserError("--as is for a transcription in a file; --words and --phones need none")
    if arguments.layout != "mfa":
        return annotating.format_of(arguments)
    if arguments.ipa or arguments.format not in (None, "textgrid"):
        raise UserError("--layout mfa writes TextGrids in ARPAbet: leave out --ipa and --format")
    return "textgrid"


def _reader_for(
    loaded: "Loaded", lexicon: Path | None, arguments: argparse.Namespace
) -> TranscriptReader:
    alphabet = loaded.model.alphabet
    notation: Notation = "ipa" if annotating.shown_phones(arguments, loaded) else "typed"
    if arguments.layout == "mfa":
        annotating.check_arpabet(alphabet, "--layout mfa")
        notation = "mfa"
    return TranscriptReader(alphabet, read_pronunciations(lexicon) if lexicon else None, notation)


def _part_for(script: Script, arguments: argparse.Namespace, job: str) -> Part:
    passages = script.passages
    tokens = [word for passage in passages for word in passage.text.split()]
    each = [[one.source.span, one.source.channel, *one[1:]] for one in passages]
    return Part(
        channel=arguments.channel,
        tier=arguments.tier and digest_of(arguments.tier.strip().casefold()),
        transcription=None if any(one.is_a_guess for one in passages) else digest_of(tokens),
        layout=arguments.layout,
        job=digest_of([job, each, script.original]),
    )


def _from_corpus(settings: ModelSettings) -> tuple[dict[str, Script], list[str]]:
    by_recording, problems = passages_of_corpus(settings.data)
    if not by_recording:
        raise UserError(f"{len(problems)} problem(s) in the corpus:{listed(problems)}")
    return {name: Script(passages) for name, passages in by_recording.items()}, problems


def _from_files(arguments: argparse.Namespace, count: int) -> Callable[[str], Script]:
    text = arguments.words if arguments.phones is None else arguments.phones
    if not count:
        raise UserError("name at least one recording; see `vinn align --help`")
    if text is not None and count > 1:
        raise UserError("--phones and --words are for one recording; put a .txt beside each")
    neighbours, channel = Neighbours(), arguments.channel and arguments.channel - 1

    def script_of(name: str) -> Script:
        source = Source(Path(name).expanduser(), None, channel)
        if text is None:
            return script_beside(source, arguments.tier, neighbours)
        return Script([Passage(source, text, "words" if arguments.phones is None else "phones")])

    return script_of


def _about(name: object, reason: str) -> str:
    return reason if reason.startswith(str(name)) else f"{name}: {reason}"
