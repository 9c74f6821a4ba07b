"""Small folders of recordings with their TextGrids."""

import numpy as np
from helpers import write_audio
from praatio import textgrid as praatio

from vinn_cli.compose.overrides import resolve
from vinn_cli.data.prepared import checked_corpus


def write_grid(path, tiers, form="long_textgrid", encoding="utf-8", seconds=3):
    """By praatio, with a point tier too."""
    grid = praatio.Textgrid(0, seconds)
    grid.addTier(praatio.PointTier("tones", [(1, "H*")], 0, seconds))
    for name, entries in tiers.items():
        grid.addTier(praatio.IntervalTier(name, entries, 0, seconds))
    path.parent.mkdir(parents=True, exist_ok=True)
    grid.save(str(path), form, includeBlankSpaces=True)
    path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    return path


def recording(path, seconds=3):
    return write_audio(path, 0.1 * np.random.default_rng(0).standard_normal(8000 * seconds))


def read(root, **keys):
    overrides = {"data": "annotations", "data.root": str(root)}
    corpus = checked_corpus(resolve(overrides | {f"data.{k}": v for k, v in keys.items()}).data)
    return [(u.speaker, u.span and tuple(u.span), " ".join(u.phones)) for u in corpus.utterances]
