"""Force-align a transcription: find each phone's times, and how well it fits the audio.

examples:
  vinn align english one.wav --words "hello world"
  vinn align english one.wav --phones "hh ah l ow" --format json
  vinn align english FOLDER --ipa --output DIR        # with a .txt file beside each recording
  vinn align RUN FOLDER --tier text --lexicon FILE --format eaf --output DIR
  vinn align english data=manifest data.path=FILE --output DIR
"""

import argparse
import logging
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from vinn_cli.alignment.passages import (
    Neighbours,
    Passage,
    passages_beside,
    passages_of_corpus,
    relative_to_corpus,
)
from vinn_cli.alignment.transcript import TranscriptReader
from vinn_cli.annotations import SUFFIXES
from vinn_cli.annotations.seal import Part, digest_of
from vinn_cli.audio.reading import SpanReader, duration
from vinn_cli.audio.source import Source
from vinn_cli.commands import annotating
from vinn_cli.commands.align_output import Aligned, Printer, tiers_of
from vinn_cli.commands.annotation_files import AnnotationFiles
from vinn_cli.commands.arguments import add_run, open_on_free_cores
from vinn_cli.config.features import require_audio
from vinn_cli.config.settings import ModelSettings
from vinn_cli.phones.lexicon import read_lexicon
from vinn_cli.utils.console import progress, silenced
from vinn_cli.utils.errors import UserError, listed
from vinn_cli.utils.files import absolute, file_digest

if TYPE_CHECKING:
    from vinn_cli.model.storage import Loaded

log = logging.getLogger(__name__)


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
        help="read this tier of the TextGrid or ELAN file beside each recording",
    )
    parser.add_argument(
        "--lexicon",
        metavar="FILE",
        help="a pronunciation lexicon; an ARPAbet model needs one only for unusual words",
    )
    annotating.add_shared_arguments(parser, "the default, text, has a line for each phone")


def run(arguments: argparse.Namespace) -> None:
    overrides, recordings = annotating.overrides_and_recordings(arguments.audio)
    form, stored = annotating.format_of(arguments), open_on_free_cores(arguments, overrides)
    require_audio(stored.settings.features, "align")
    lexicon = arguments.lexicon and absolute(arguments.lexicon)
    problems: list[str] = []
    if any(word.lstrip("+").startswith("data") for word in overrides):
        if recordings or arguments.phones or arguments.words or arguments.tier or arguments.channel:
            raise UserError(
                "a corpus names its own recordings, channels and text: give data= alone"
            )
        recordings, passages_in = _from_corpus(stored.settings, problems)
        lexicon = lexicon or getattr(stored.settings.data, "lexicon", None)
    else:
        passages_in = _from_files(arguments, len(recordings))
    files = None
    if form in SUFFIXES:
        files = AnnotationFiles(form, arguments.output, recordings, arguments.force)
    printer = Printer(form, recordings)
    with stored.loaded() as loaded:
        reader = TranscriptReader(loaded.model.alphabet, read_lexicon(lexicon) if lexicon else None)
        aligner = _Aligner(loaded, reader, arguments, problems)
        job = digest_of([annotating.job_of(arguments, loaded), lexicon and file_digest(lexicon)])

        def align(name: str) -> None:
            passages = passages_in(name)
            duration(passages[0].source)  # refuses a bad recording once, for all its passages
            if files:
                _write(files, name, passages, aligner, _part_for(passages, arguments, job))
            else:
                printer.add(name, aligner.align_all(passages))

        annotating.process_each(
            progress(printer.in_order(), "recordings"),
            align,
            recoverable=UserError,
            on_failure=lambda name, reason: problems.append(_about(name, reason)),
        )
    printer.finish()
    if files:
        files.report_kept()
    if problems:
        raise UserError(f"{len(problems)} transcription(s) not aligned:{listed(problems)}")


def _part_for(passages: list[Passage], arguments: argparse.Namespace, job: str) -> Part:
    tokens = [word for passage in passages for word in passage.text.split()]
    each = [[one.source.span, one.source.channel, *one[1:]] for one in passages]
    return Part(
        channel=arguments.channel,
        tier=arguments.tier and digest_of(arguments.tier.strip().casefold()),
        transcription=None if any(one.is_a_guess for one in passages) else digest_of(tokens),
        job=digest_of([job, each]),
    )


def _write(
    files: AnnotationFiles, name: str, passages: list[Passage], aligner: "_Aligner", part: Part
) -> None:
    target = files.target(name, part, aligner.title)
    if target and (aligned := aligner.align_all(passages)):
        if len(aligned) < len(passages):
            # With no digest of the job, the same command tries again and reports the failures.
            target = target._replace(part=part.model_copy(update={"job": ""}))
        files.write(target, tiers_of(aligned), duration(passages[0].source))


_Passages = Callable[[str], list[Passage]]


def _from_corpus(settings: ModelSettings, problems: list[str]) -> tuple[dict[str, Path], _Passages]:
    by_recording, corpus_problems = passages_of_corpus(settings.data)
    if not by_recording:
        raise UserError(
            f"{len(corpus_problems)} problem(s) in the corpus:{listed(corpus_problems)}"
        )
    problems += corpus_problems
    return relative_to_corpus(list(by_recording), settings.data), by_recording.__getitem__


def _from_files(arguments: argparse.Namespace, count: int) -> _Passages:
    text = arguments.words if arguments.phones is None else arguments.phones
    if not count:
        raise UserError("name at least one recording; see `vinn align --help`")
    if text is not None and count > 1:
        raise UserError("--phones and --words are for one recording; put a .txt beside each")
    neighbours, channel = Neighbours(), arguments.channel and arguments.channel - 1

    def passages_in(name: str) -> list[Passage]:
        source = Source(Path(name).expanduser(), None, channel)
        if text is None:
            return passages_beside(source, arguments.tier, neighbours)
        return [Passage(source, text, "words" if arguments.phones is None else "phones")]

    return passages_in


def _about(name: object, reason: str) -> str:
    return reason if reason.startswith(str(name)) else f"{name}: {reason}"


class _Aligner:
    def __init__(
        self,
        loaded: "Loaded",
        reader: TranscriptReader,
        arguments: argparse.Namespace,
        problems: list[str],
    ) -> None:
        self._loaded, self._reader, self._problems = loaded, reader, problems
        self._samples, self._whole = arguments.samples, arguments.whole
        self._shown = annotating.shown_phones(arguments, loaded)
        self.title = arguments.tier or f"channel{arguments.channel}"
        self._last_path: Path | None = None
        loaded.models(arguments.samples)  # refuses --samples once, if the model has no draws

    def align_all(self, passages: list[Passage]) -> list[Aligned]:
        """Align each passage. One that fails is added to the problems, and the others go on."""
        aligned, read = [], SpanReader()
        for passage in sorted(passages, key=lambda passage: passage.source.start):
            try:
                aligned.append(self._align(passage, read))
            except UserError as error:
                self._problems.append(_about(passage.source, str(error)))
        return aligned

    def _align(self, passage: Passage, read: SpanReader) -> Aligned:
        from vinn_cli.alignment.aligner import align, describe_misfits
        from vinn_cli.inference.outputs import RecordingOutputs

        source, transcript = passage.source, self._reader.read(passage.text, passage.kind)
        options = self._samples, self._whole
        if source.span:
            samples, rate, _ = read(source)
            with nullcontext() if source.path != self._last_path else silenced():  # warn once
                outputs = RecordingOutputs(self._loaded, samples, rate, *options, name=str(source))
            self._last_path = source.path
        else:
            channel = None if source.channel is None else source.channel + 1
            outputs = RecordingOutputs(self._loaded, source.path, None, *options, channel)
        alignment = align(outputs, transcript).later_by(source.start)
        if alignment.misfits:
            log.warning("%s: %s", source.path, describe_misfits(alignment.misfits))
        if self._shown and not transcript.is_in_ipa:
            as_typed = {p: self._shown.get(label, p) for p, label in transcript.phones.items()}
            alignment = alignment.respelt(self._shown | as_typed)
        return Aligned(passage, alignment)
