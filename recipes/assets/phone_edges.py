"""Train the boundary network of vinn_cli/alignment/phone_edges.py.

Its targets are pocketsphinx's times for minilibri, so they are model-labelled.

Usage: python -m recipes.assets.phone_edges [LIBRISPEECH_DIR]
"""

import itertools
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from recipes.alignment.sphinx import Timed, minilibri_times
from vinn_cli.alignment import phone_edges
from vinn_cli.alignment.phone_edges import ANY_PHONE, KINDS, PAUSE, STEP_SECONDS
from vinn_cli.audio.degradations import Degradation
from vinn_cli.audio.reading import read_audio
from vinn_cli.audio.source import Source
from vinn_cli.compose.evaluation_overrides import parse_evaluation_overrides
from vinn_cli.phones.cmudict import PHONES

EPOCHS, RATE = 16, 0.003
REACH = 12  # steps on each side of a boundary, among which it must be found
UNKNOWN_SHARE = 0.2  # of phones that are given as any phone, as those of other languages will be
CONDITIONS = [
    *["condition=clean"] * 2,
    "condition=noise condition.snr=25",
    "condition=noise condition.snr=12",
    "condition=room condition.seconds=0.25",
    "condition=telephone",
]


class Example(NamedTuple):
    versions: list[Tensor]  # the recording's band levels, under some conditions
    steps: Tensor  # of the boundaries, and not whole numbers
    kinds: Tensor  # [boundaries, 2]: before and after
    is_pause: Tensor


def example_of(path: Path, phones: list[Timed], random: np.random.Generator) -> Example:
    sound, versions = read_audio(Source(path)), []
    for words in random.choice(CONDITIONS, 3, replace=False):
        samples = Degradation(parse_evaluation_overrides(words.split()).condition)(sound, path.stem)
        versions.append(phone_edges.band_levels(samples, sound.rate).half())
    is_pause, segments = torch.ones(versions[0].shape[1]), [(0.0, PAUSE)]
    for (phone, start, end), following in zip(phones, [*phones[1:], None], strict=True):
        is_pause[round(start / STEP_SECONDS) : round(end / STEP_SECONDS)] = 0
        segments.append((start, PHONES.index(phone)))
        if following is None or following.start > end:
            segments.append((end, PAUSE))
    steps = [start / STEP_SECONDS for start, _ in segments[1:]]
    kinds = list(itertools.pairwise(kind for _, kind in segments))
    return Example(versions, torch.tensor(steps), torch.tensor(kinds), is_pause)


def loss_of(network: torch.nn.Module, example: Example) -> Tensor:
    levels = example.versions[int(torch.randint(len(example.versions), ()))].float()
    # This simulates another microphone, and a louder sound elsewhere in the window.
    colour = 0.15 * torch.randn(()) * torch.linspace(-1, 1, len(levels))[:, None]
    outputs = network((levels + colour - 0.3 * torch.rand(()) ** 2).clamp(-1, 1))
    is_unknown = (torch.rand(example.kinds.shape) < UNKNOWN_SHARE) | (
        torch.rand(()) < UNKNOWN_SHARE
    )
    before, after = example.kinds.where(~is_unknown | (example.kinds == PAUSE), ANY_PHONE).T[
        ..., None
    ]
    near = example.steps.round().long()[:, None] + torch.arange(-REACH, REACH + 1)
    inside = near.clamp(0, outputs.shape[1] - 1)
    odds = outputs[before, inside] + outputs[KINDS + after, inside]
    wanted = (1 - (near - example.steps[:, None]).abs()).clamp(min=0)
    of_pauses = functional.binary_cross_entropy_with_logits(outputs[-1], example.is_pause)
    return functional.cross_entropy(odds, wanted) + of_pauses


def main(root: str = "") -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    times = minilibri_times(Path(root) if root else None, "train")
    examples = [example_of(path, phones, random) for path, phones in times.items()]
    network = phone_edges.edge_network()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, EPOCHS * len(examples))
    for epoch in range(1, EPOCHS + 1):
        total = 0.0
        for number in random.permutation(len(examples)):
            optimizer.zero_grad()
            (loss := loss_of(network, examples[number])).backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(examples):.3f}", flush=True)
    safetensors.torch.save_file(network.half().state_dict(), phone_edges.WEIGHTS)


if __name__ == "__main__":
    main(*sys.argv[1:])
