"""A network's outputs for the speech in a recording of any length."""

import itertools
import logging
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from torch import Tensor

from vinn_cli.audio.formats.audio_file import BadAudio
from vinn_cli.audio.reading import Sound, duration, from_array, iter_pieces
from vinn_cli.audio.source import Source
from vinn_cli.config.features import require_audio
from vinn_cli.data.checks import warning_of_anomalies
from vinn_cli.features.extractor import compute_features, extractor_of
from vinn_cli.inference.prediction import drawn_logits
from vinn_cli.inference.stitching import Stretch, stitched
from vinn_cli.inference.vad import PIECE_SECONDS, Interval, all_as_speech, find_speech
from vinn_cli.inference.windows import Window, WindowReader, windows_over
from vinn_cli.model.runtime import without_onednn
from vinn_cli.model.storage import Loaded
from vinn_cli.utils.console import printable, progress
from vinn_cli.utils.cores import in_parallel

log = logging.getLogger(__name__)

Audio = str | os.PathLike[str] | np.ndarray | Tensor


class RecordingOutputs:
    """Runs a model over one recording, without holding all of it in memory.

    The recording is read once to find the speech, again to decode it, and again to place the
    phones' boundaries.

    Args:
        loaded: The trained model.
        audio: A path, or an array of samples.
        rate: The sample rate of an array. The default is that of the model's features.
        samples: The number of weight draws to use in place of the mean weights.
        whole: Whether to skip voice activity detection, and decode everything.
        channel: The channel to use, counted from 1. By default, the channels are mixed.
        name: What messages call an array.
    """

    def __init__(
        self,
        loaded: Loaded,
        audio: Audio,
        rate: int | None = None,
        samples: int | None = None,
        whole: bool = False,
        channel: int | None = None,
        name: str = "the array",
    ) -> None:
        self._model, self._models = loaded.model, loaded.models(samples)
        self._features, self.alphabet = loaded.model.settings.features, loaded.model.alphabet
        self._whole, own_rate = whole, require_audio(self._features, "transcribe or align")
        self._source: Source | Sound
        index = None if channel is None else channel - 1
        if isinstance(audio, str | os.PathLike):
            self.name, self._source = str(audio), Source(Path(audio).expanduser(), None, index)
            self._seconds = duration(self._source)
        else:
            self.name = name
            self._source = from_array(np.asarray(audio), rate or own_rate, index)
            self._seconds = self._source.seconds
        pieces = warning_of_anomalies(self.name, self._pieces("reading"), own_rate)
        self.survey = all_as_speech(pieces) if whole else find_speech(pieces)

    def stretches(self) -> Iterator[Stretch]:
        """Yield the outputs in order. They cover the speech, and none of the pauses."""
        threads = extractor_of(self._features, self._model.settings.trainer).start_threads()
        with without_onednn():
            featured = in_parallel(self._with_features, self._windows(), threads)
            for speech, windows in itertools.groupby(featured, key=lambda item: item[0]):
                for stretch in stitched(self._outputs_of(*item[1:]) for item in windows):
                    if (spoken := stretch.within(*speech)).logits.size:
                        yield spoken

    def warn_of_no_phones(self) -> None:
        hint = "; --whole (in Python, whole=True) decodes it without voice activity detection"
        log.warning("no phones were recognised in %s%s", self.name, "" if self._whole else hint)

    def take_all_as_speech(self) -> bool:
        """Treat the whole recording as speech, and return whether that is a change."""
        whole = [Interval(0.0, self.survey.seconds)]
        before, self.survey = self.survey, self.survey._replace(speech=whole)
        return before.speech != whole

    def window_reader(self, work: str) -> WindowReader:
        """Start another pass over the recording. `work` labels its progress bar."""
        return WindowReader(self._pieces(work))

    def _windows(self) -> Iterator[tuple[Interval, Window]]:
        """Yield each window, after the segment of speech that it belongs to."""
        read = self.window_reader("decoding")
        for speech in self.survey.speech:
            # Trim only where a pause was cut off, as a quiet recording's ends may round to zero.
            front, back = speech.start > 0, speech.end < self.survey.seconds
            for interval in windows_over(speech, self.survey, self._features):
                yield speech, read(interval).trimmed(front, back)

    def _with_features(self, item: tuple[Interval, Window]) -> tuple[Interval, Window, np.ndarray]:
        (speech, window), machine = item, self._model.settings.trainer
        return (
            speech,
            window,
            compute_features(window.samples, window.rate, self._features, machine),
        )

    def _outputs_of(self, window: Window, features: np.ndarray) -> Stretch:
        if failure := self._model.failure_on(len(features)):
            raise BadAudio(self.name, failure)
        (logits,) = drawn_logits(self._models, [features], len(self._model.alphabet) + 1)
        edges = np.linspace(
            0, len(features) * extractor_of(self._features).frame_seconds, logits.shape[1] + 1
        )
        return Stretch(logits, window.start + edges.clip(max=len(window.samples) / window.rate))

    def _pieces(self, work: str) -> Iterable[Sound]:
        source = self._source
        if isinstance(source, Source):
            label, count = printable(f"{work} {source.path.name}"), self._seconds / PIECE_SECONDS
            return progress(iter_pieces(source, PIECE_SECONDS), label, math.ceil(count))
        size = PIECE_SECONDS * source.rate
        parts = np.split(source.samples, range(size, len(source.samples), size))
        return [source._replace(samples=part) for part in parts]
