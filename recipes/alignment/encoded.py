"""Recordings that are encoded once, so that many transcripts can be aligned with each."""

import functools
import hashlib
from collections.abc import Iterator

import joblib
import numpy as np

import vinn_cli
from vinn_cli.alignment.aligner import Alignment, align
from vinn_cli.alignment.graph import Costs
from vinn_cli.alignment.text.reader import Kind, TranscriptReader
from vinn_cli.inference.outputs import RecordingOutputs
from vinn_cli.inference.stitching import Stretch
from vinn_cli.model.runtime import computing
from vinn_cli.model.storage import Loaded
from vinn_cli.utils.files import cache_root


@functools.cache
def _loaded(model: str) -> tuple[Loaded, TranscriptReader, bytes]:
    loaded = vinn_cli.load(model)._loaded
    digest = hashlib.sha256(loaded.model.weights.numpy().tobytes()).digest()
    return loaded, TranscriptReader(loaded.model.alphabet), digest


class Encoded(RecordingOutputs):
    """A packaged model's outputs for some samples. They are kept in the cache's `alignment`."""

    def __init__(self, samples: np.ndarray, rate: int, model: str = "english") -> None:
        loaded, self.reader, weights = _loaded(model)
        self._key = hashlib.sha256(weights + samples.tobytes()).hexdigest()
        with computing(threads=1):
            super().__init__(loaded, samples, rate)

    def stretches(self) -> Iterator[Stretch]:
        file = cache_root() / "alignment" / f"{joblib.hash([self._key, self.survey.speech])}.pkl"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            joblib.dump(list(super().stretches()), file)
        return iter(joblib.load(file))

    def aligned(self, text: str, kind: Kind = "words", costs: Costs | None = None) -> Alignment:
        with computing(threads=1):
            return align(self, self.reader.read(text, kind), costs)
