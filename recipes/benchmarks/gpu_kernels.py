"""Compile the GPU's kernels for the paper's network, and show what each needs. It needs no GPU.

Usage: python -m recipes.benchmarks.gpu_kernels [COMPUTE_CAPABILITY...], such as 8.0 9.0
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from recipes.benchmarks.steps import CLASSES, make_batch
from vinn_cli.backends.cuda import ctc
from vinn_cli.backends.cuda.engine import CudaEngine
from vinn_cli.backends.cuda.mdlstm import PaddedMdlstm
from vinn_cli.backends.cuda.padded import PaddedBatch, described
from vinn_cli.compose.overrides import resolve
from vinn_cli.networks.mdlstm import MdlstmNetwork

Launch = tuple[Any, tuple[Any, ...], dict[str, Any]]

_WIDTH, _FRAMES = 128, 512


class _Driver:
    """A stand-in for the part of Triton's driver that compiling needs."""

    def __init__(self, capability: str) -> None:
        self._number = int(capability.replace(".", ""))

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self._number, 32)

    def get_current_device(self) -> int:
        return self._number  # Triton keeps what it compiles by device

    def get_current_stream(self, device: int) -> None:
        return None


def launches() -> list[Launch]:
    """Return the kernel launches of a step and of a validation loss, with their arguments."""
    section: Any = resolve({"protocol": "paper"}).model
    network, cpu = MdlstmNetwork.of(section, _WIDTH, CLASSES), torch.device("cpu")
    engine = CudaEngine(network, PaddedMdlstm(network, _WIDTH, cpu), cpu)
    _, labels = make_batch([_FRAMES], _WIDTH, frames_a_label=6)
    description = torch.from_numpy(described([_FRAMES], labels, len(labels[0])))
    batch = PaddedBatch.of(torch.zeros(1, _FRAMES, _WIDTH), description)
    with mock.patch.object(JITFunction, "run", autospec=True) as run:
        engine.loss_and_gradient(torch.zeros(network.layout.size), batch)
        ctc.losses(torch.zeros(1, _FRAMES, CLASSES), *batch[1:])
    return [(call.args[0], call.args[1:], dict(call.kwargs)) for call in run.call_args_list]


def needs(compiled: Any) -> list[int]:
    """Return its registers a thread, its spilled bytes, and the barriers in a turn of its loop."""
    with tempfile.TemporaryDirectory() as folder:
        (binary := Path(folder, "kernel.cubin")).write_bytes(compiled.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = dict(re.findall(r"(\w+):(\d+)", usage))
    return [int(found["REG"]), int(found["STACK"]), _barriers_in_loop(compiled.asm["ptx"])]


def _barriers_in_loop(ptx: str) -> int:
    """Count the most barriers in any loop, from a label to the last branch back to it."""
    loops = re.finditer(r"(?=^(\$L__BB\w+):(.*)bra(?:\.uni)?\s+\1;)", ptx, re.S | re.M)
    return max((loop[2].count("bar.sync") for loop in loops), default=0)


def main(capabilities: list[str]) -> None:
    print("capability", "kernel", "cells", "registers", "spilled bytes", "barriers", sep="\t")
    for kernel, arguments, keywords in launches():
        cells = dict(zip(kernel.arg_names, arguments, strict=False)).get("CELLS", "")
        for capability in capabilities:
            driver.set_active(_Driver(capability))
            compiled = kernel.run(*arguments, **keywords | {"warmup": True})
            print(capability, kernel.__name__.strip("_"), cells, *needs(compiled), sep="\t")


if __name__ == "__main__":
    main(sys.argv[1:] or ["9.0"])
