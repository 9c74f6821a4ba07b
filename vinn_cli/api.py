"""The Python interface to a trained model, which `vinn_cli.load` returns."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vinn_cli.alignment.aligner import Alignment, align
from vinn_cli.alignment.messages import unknown_words_in, warn_of_stretches, warn_of_unknown_words
from vinn_cli.alignment.text.reader import TranscriptReader
from vinn_cli.alignment.timing import with_boundaries
from vinn_cli.alignment.transcript import Transcript
from vinn_cli.features.extractor import extractor_of
from vinn_cli.inference.frames import GivenFrames, logits_of_frames
from vinn_cli.inference.outputs import Audio, RecordingOutputs
from vinn_cli.inference.prediction import Outputs, averaged, normalised, predict
from vinn_cli.inference.transcription import Transcription, recognised
from vinn_cli.model.runtime import computing
from vinn_cli.model.storage import Loaded
from vinn_cli.phones.lexicon import read_pronunciations
from vinn_cli.utils.errors import UserError

# A phone's log probability during a pause. It is finite, so that arithmetic on it gives no NaN.
_PAUSE_LOG_PROB = -100.0


class Trained:
    """A trained recogniser. Call `vinn_cli.load` to get one.

    Attributes:
        phones: The phone set, in the order of the outputs that follow the CTC blank.
        sample_rate: The sample rate of the model's features, in hertz. It is None under
            `features=precomputed`.
    """

    def __init__(self, loaded: Loaded) -> None:
        self._loaded, self._model = loaded, loaded.model
        self.phones = list(self._model.alphabet)  # output 0 is the blank, and these follow it
        self.sample_rate: int | None = getattr(self._model.settings.features, "sample_rate", None)

    @property
    def mean(self) -> dict[str, np.ndarray]:
        """The posterior mean of each named block of weights."""
        return self._blocks(self._model.weights)

    @property
    @torch.no_grad()
    def sigma(self) -> dict[str, np.ndarray]:
        """The posterior standard deviations of each named block of weights.

        They are zero for a pruned weight, and under a delta posterior.
        """
        posterior = self._loaded.learner_for("sigma").posterior
        sigma = posterior.standard_deviation()
        return self._blocks(
            posterior.masked(torch.zeros_like(posterior.mean) if sigma is None else sigma)
        )

    def transcribe(
        self,
        audio: Audio,
        rate: int | None = None,
        samples: int | None = None,
        whole: bool = False,
        channel: int | None = None,
    ) -> list[str]:
        """Return the phones that the model recognises in a recording.

        Args:
            audio: The path of a recording, or an array of samples.
            rate: The sample rate of an array. The default is `sample_rate`.
            samples: The number of weight draws to use instead of the posterior mean.
            whole: Whether to decode everything, without voice activity detection.
            channel: The channel to use, counted from 1. By default, the channels are mixed.
        """
        with computing(self._model.settings.trainer.threads):
            outputs = RecordingOutputs(self._loaded, audio, rate, samples, whole, channel)
            return [phone.phone for phone in recognised(outputs, self._model.decoder()).phones]

    def decode(self, frames: GivenFrames, samples: int | None = None) -> list[str]:
        """Return the labels that a model with `features=precomputed` recognises in some frames.

        Args:
            frames: An array of [frames, width], or the path of a .npy file that holds one.
            samples: The number of weight draws to use instead of the posterior mean.
        """
        with computing(self._model.settings.trainer.threads):
            logits = logits_of_frames(self._loaded, frames, samples)
            return predict(self.phones, [Outputs.of(logits, self._model.decoder())]).phones

    def align(
        self,
        audio: Audio,
        rate: int | None = None,
        samples: int | None = None,
        whole: bool = False,
        channel: int | None = None,
        *,
        phones: Sequence[str] | str | None = None,
        words: Sequence[str] | str | None = None,
        lexicon: str | os.PathLike[str] | None = None,
    ) -> Transcription | Alignment:
        """Return the phones of a recording, with their start and end times.

        Given `phones` or `words`, this is a forced alignment. Otherwise the model recognises the
        phones itself.

        Args:
            audio: The path of a recording, or an array of samples.
            rate: The sample rate of an array. The default is `sample_rate`.
            samples: The number of weight draws to use instead of the posterior mean.
            whole: Whether to decode everything, without voice activity detection.
            channel: The channel to use, counted from 1. By default, the channels are mixed.
            phones: The known phones, as a sequence or as one string with spaces between them.
            words: The known words, in place of `phones`.
            lexicon: The path of a pronunciation lexicon for `words`.
        """
        transcript = self._transcript(phones, words, lexicon)
        with computing(self._model.settings.trainer.threads):
            outputs = RecordingOutputs(self._loaded, audio, rate, samples, whole, channel)
            if transcript is None:
                return with_boundaries(outputs, recognised(outputs, self._model.decoder()))
            alignment = align(outputs, transcript)
        warn_of_stretches(outputs.name, alignment)
        warn_of_unknown_words(unknown_words_in(alignment))
        return alignment

    def _transcript(
        self,
        phones: Sequence[str] | str | None,
        words: Sequence[str] | str | None,
        lexicon: str | os.PathLike[str] | None,
    ) -> Transcript | None:
        if phones is not None and words is not None:
            raise UserError("give phones or words, and not both")
        given = words if phones is None else phones
        if given is None:
            return None
        pronunciations = read_pronunciations(Path(lexicon)) if lexicon else None
        reader = TranscriptReader(self.phones, pronunciations)
        text = given if isinstance(given, str) else " ".join(given)
        transcript = reader.read(text, "words" if phones is None else "phones")
        reader.report_substitutions()
        return transcript

    def log_probs(
        self,
        audio: Audio,
        rate: int | None = None,
        samples: int | None = None,
        whole: bool = False,
        channel: int | None = None,
        *,
        each: bool = False,
    ) -> np.ndarray:
        """Return the log probabilities for the whole recording, of shape [frames, outputs].

        Output 0 is the CTC blank. During a pause, the blank has probability 1.

        Args:
            audio: The path of a recording, or an array of samples. Under `features=precomputed`,
                it is the frames, as for `decode`.
            rate: The sample rate of an array. The default is `sample_rate`.
            samples: The number of weight draws to use instead of the posterior mean.
            whole: Whether to decode everything, without voice activity detection.
            channel: The channel to use, counted from 1. By default, the channels are mixed.
            each: Whether to return [draws, frames, outputs], and not the draws' average. Without
                `samples`, the posterior mean is the only draw.
        """
        if not self._model.settings.features.reads_audio:
            if rate or channel:
                raise UserError("frames have no rate or channel: leave them out")
            with computing(self._model.settings.trainer.threads):
                drawn = normalised(logits_of_frames(self._loaded, audio, samples))
            return drawn if each else averaged(drawn)
        draws = len(self._loaded.models(samples)) if each else 1
        parts, frames = [], 0
        with computing(self._model.settings.trainer.threads):
            outputs = RecordingOutputs(self._loaded, audio, rate, samples, whole, channel)
            for logits, edges in outputs.stretches():
                pause, drawn = self._pause_until(edges[0], frames, draws), normalised(logits)
                parts += [pause, drawn if each else averaged(drawn)[None]]
                frames += pause.shape[1] + logits.shape[1]
            seconds, speech, _ = outputs.survey
            if not speech:
                outputs.warn_of_no_phones()
            if not (parts and speech[-1].end == seconds):
                parts.append(self._pause_until(seconds, frames, draws))
        log_probs = np.concatenate(parts, axis=1)
        return log_probs if each else log_probs[0]

    def _pause_until(self, seconds: float, frames_so_far: int, draws: int) -> np.ndarray:
        network, features = self._model.network, self._model.settings.features
        outputs_per_input = (network.output_frames(240) - network.output_frames(120)) / 120
        frames = round(seconds / extractor_of(features).frame_seconds * outputs_per_input)
        count = max(0, frames - frames_so_far)
        pause = np.full((draws, count, len(self.phones) + 1), _PAUSE_LOG_PROB, np.float32)
        pause[..., 0] = 0
        return pause

    def _blocks(self, values: Tensor) -> dict[str, np.ndarray]:
        named = self._model.network.layout.split(values.detach().cpu())
        return {name: block.numpy().copy() for name, block in named.items()}
