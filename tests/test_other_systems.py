"""What other systems and other libraries do, imitated."""

from pathlib import Path

import torch
from helpers import only_run, read_history
from llvmlite import binding

import vinn_cli
from vinn_cli import files
from vinn_cli.kernels import compiler


def test_a_history_that_is_held_open_stops_no_run(train, tmp_path, monkeypatch):
    replace, refusals = Path.replace, iter(range(5))

    def as_on_windows(draft, target):
        if Path(target).name == "history.csv" and next(refusals, None) is not None:
            raise PermissionError
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(files, "_RETRY_SECONDS", (0, 0))
    assert train().status == 0
    assert len(read_history(only_run(tmp_path / "runs"))) == 3


def test_apple_silicon_gets_all_its_registers(monkeypatch):
    monkeypatch.setattr(binding, "get_host_cpu_features", binding.targets.FeatureMap)
    monkeypatch.setattr(binding, "get_process_triple", lambda: "arm64-apple-darwin24.0.0")
    assert compiler.target.__wrapped__()[2:] == (4, 32)


def test_a_notebooks_choice_of_precision_is_left_as_it_was(trained):
    cudnn = torch.backends.cudnn
    cudnn.conv.fp32_precision = "ieee"
    try:
        vinn_cli.load(trained["delta"])
        assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == ("ieee", "tf32")
    finally:
        cudnn.conv.fp32_precision = "tf32"
