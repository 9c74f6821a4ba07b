"""What other systems and other libraries do, imitated."""

import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from helpers import only_run, read_history
from llvmlite import binding
from torch import distributions
from torch.utils._python_dispatch import TorchDispatchMode

import vinn_cli
from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.experiments import memory
from vinn_cli.model.runtime import computing
from vinn_cli.runs import weight_code
from vinn_cli.utils import files
from vinn_cli.utils.cores import usable_threads
from vinn_cli.variational import GaussPrior, LaplacePrior, UniformPrior, Variational, priors
from vinn_cli.variational.density import Density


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


def test_a_users_network_may_set_cudnns_flags():
    with computing(1):
        with torch.backends.cudnn.flags(enabled=False):
            pass
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("7:memory:/slurm/job_1/step_0", "memory/slurm/job_1/memory.limit_in_bytes"),
        ("0::/slurm/job_1/step_0", "slurm/job_1/memory.max"),
    ],
)
def test_a_jobs_cap_on_memory_is_found(tmp_path, monkeypatch, line, file):
    (tmp_path / "own").write_text(f"9:cpu,cpuacct:/elsewhere\n{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_ALL_GROUPS", tmp_path)
    assert min(memory._limits())[1] == "the cap on this job"


def test_threads_follow_a_containers_share(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {5}, raising=False)
    assert usable_threads(8) == 1


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes."),
    ],
)
def test_running_out_of_memory_is_one_line_anywhere(train, monkeypatch, error):
    monkeypatch.setattr("vinn_cli.experiments.experiment.run_experiment", Mock(side_effect=error))
    assert train().err == "vinn: out of memory: lower trainer.batch_size, or the network's size\n"


def test_a_distribution_follows_its_model_to_another_device():
    scales = distributions.Categorical(torch.ones(2)), distributions.Normal(torch.zeros(2), 1.0)
    prior = Density(distributions.MixtureSameFamily(*scales)).to("meta")
    parts = prior.own.mixture_distribution.probs, prior.own.component_distribution.scale
    assert {part.device.type for part in parts} == {"meta"}


@pytest.mark.parametrize(
    ("posterior", "prior", "options"),
    [
        ("gauss", GaussPrior(), {}),
        ("gauss", LaplacePrior(), {}),
        ("gauss", UniformPrior(), {"sigma": 0.1}),
        ("delta", GaussPrior(scope="layer"), {}),
        ("dropout", GaussPrior(), {}),
        ("spike_slab", None, {}),
    ],
)
def test_a_device_without_float64_meets_none(monkeypatch, posterior, prior, options):
    class AsOnApplesGpu(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
            result = operation(*arguments, **keywords or {})
            assert getattr(result, "dtype", None) != torch.float64, operation
            return result

    model, widest = (
        Variational(torch.nn.Linear(3, 2), posterior, prior, **options),
        priors.widest_on,
    )
    assert all(value.dtype != torch.float64 for value in model.buffers())
    monkeypatch.setattr(priors, "widest_on", lambda device: widest(torch.device("mps")))
    with AsOnApplesGpu():
        (model(torch.ones(3)).sum() + model.complexity()).backward()
        model.prune(0.1)


def test_without_constriction_the_same_code_is_read_and_written(monkeypatch):
    random = np.random.default_rng(0)
    targets = [scale * random.standard_normal((40, 50)) for scale in (0.2, 3, 500)]
    shapes, stiffnesses = [(40, 50)] * 3, [np.ones((40, 50))] * 3
    multiples, theirs = weight_code.encode(targets, stiffnesses, 0.07)
    with monkeypatch.context() as on_arm:
        on_arm.setitem(sys.modules, "constriction", None)
        np.testing.assert_array_equal(weight_code.decode(theirs, shapes), multiples)
        _, ours = weight_code.encode(targets, stiffnesses, 0.07)
    np.testing.assert_array_equal(weight_code.decode(ours, shapes), multiples)
