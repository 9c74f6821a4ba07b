"""The features of degraded audio, computed once for all the models that share them."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from vinn_cli.audio.degradations import Degradation
from vinn_cli.audio.reading import Sound, SpanReader
from vinn_cli.audio.source import Source
from vinn_cli.config.condition import CleanConfig
from vinn_cli.config.features import require_audio
from vinn_cli.config.settings import ModelSettings
from vinn_cli.data.prepared import Example
from vinn_cli.features.cache import cached_recordings, features_folder
from vinn_cli.features.extractor import compute_features, extractor_of
from vinn_cli.utils.console import progress
from vinn_cli.utils.cores import in_parallel
from vinn_cli.utils.files import cache_root

log = logging.getLogger(__name__)


class DegradedFeatures:
    """Clean features come from the cache. Degraded ones go in an unnamed temporary file."""

    def __init__(self, degradation: Degradation) -> None:
        self._degradation = degradation
        self._by_kind: dict[str, dict[Source, np.ndarray]] = defaultdict(dict)

    def added_to(self, examples: Sequence[Example], settings: ModelSettings) -> list[Example]:
        known = self._by_kind[features_folder(settings.features).name]
        missing = {u.source: one.digest for u, one in examples if u.source not in known}
        if missing and isinstance(self._degradation.condition, CleanConfig):
            cached = cached_recordings(list(missing), settings.features, settings.trainer)
            known |= {source: one.features for source, one in zip(missing, cached, strict=True)}
        elif missing:
            known |= self._degraded(missing, settings)
        return [Example(u, one._replace(features=known[u.source])) for u, one in examples]

    def _degraded(
        self, digests: dict[Source, str], settings: ModelSettings
    ) -> dict[Source, np.ndarray]:
        features, condition = settings.features, self._degradation.condition.name
        require_audio(features, f"condition={condition}")
        log.info(
            "Computing %s features for %d recordings: %s", features.name, len(digests), condition
        )
        sources = sorted(digests, key=lambda source: (str(source.path), source.start))
        lengths, read = [], SpanReader()
        sounds = ((read(source), digests[source]) for source in progress(sources, "features"))

        def computed(item: tuple[Sound, str]) -> np.ndarray:
            samples, rate = self._degradation(*item), item[0].rate
            return compute_features(samples, rate, features, settings.trainer)

        cache_root().mkdir(parents=True, exist_ok=True)
        # The system's temporary folder may be held in memory, so the cache's folder is used.
        with tempfile.TemporaryFile(dir=cache_root()) as file:
            for frames in in_parallel(
                computed, sounds, extractor_of(features, settings.trainer).start_threads()
            ):
                file.write(frames.tobytes())
                lengths.append(len(frames))
            file.flush()
            matrix = np.asarray(np.memmap(file, extractor_of(features).dtype, "r"))
        parts = np.split(
            matrix.reshape(-1, extractor_of(features).width), [*accumulate(lengths)][:-1]
        )
        return dict(zip(sources, parts, strict=True))
