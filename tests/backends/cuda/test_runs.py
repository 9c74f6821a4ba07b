"""Whole runs on the GPU's back end."""

import subprocess
import sys

import pytest
import torch
from helpers import fingerprint, only_run, read_history, save_listings, small_run

from vinn_cli.backends import choice
from vinn_cli.backends.cuda import ctc, streams
from vinn_cli.backends.cuda.backend import CudaBackend
from vinn_cli.backends.reference.backend import ReferenceBackend
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.compose.overrides import resolve
from vinn_cli.networks.mdlstm import MdlstmNetwork
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.utils.console import diverting_to
from vinn_cli.utils.devices import MOST_RUNS_ON_A_GPU

GPU = "trainer.device=cuda"


def losses(runs):
    return [float(line["error_nats"]) for line in read_history(only_run(runs))]


@pytest.mark.parametrize("words", [[], ["augment=speech"], ["trainer.rescore_train=false"]])
def test_a_run_replays_every_step_and_resumes_to_the_same_bits(
    quick_gpu, replays, train, tmp_path, words
):
    words = [GPU, "trainer.gauss_trains_on_valid=" + str("rescore" in str(words)), *words]
    outcome = train(*words, runs="whole")
    assert outcome.status == 0 and "warning" not in outcome.err, outcome.err
    assert len(replays) >= 3 * 6
    train(*words, "trainer.max_epochs=1")
    assert "Resuming after epoch 1" in train(*words).err
    whole, resumed = (fingerprint(only_run(tmp_path / runs)) for runs in ("whole", "runs"))
    assert whole[1:] == resumed[1:]
    assert len(streams.free_streams(quick_gpu)) == MOST_RUNS_ON_A_GPU


@pytest.mark.parametrize("own", [[], ["optimizer=torchs", "posterior=shared_sigma"]])
def test_a_checkpoint_goes_on_on_either_device(
    quick_gpu, replays, train, tmp_path, monkeypatch, own
):
    monkeypatch.setattr(sys, "path", list(sys.path))
    save_listings("own-method.md", tmp_path)
    (tmp_path / "lab/optimizer/torchs.yaml").write_text("{_target_: torch.optim.Adam, lr: 0.003}")
    for epochs, device in enumerate(["cuda", "cpu", "cuda"], start=1):
        words = ["--config-dir", "lab", *own, f"trainer.max_epochs={epochs}"]
        outcome = train(*words, f"trainer.device={device}")
        assert outcome.status == 0 and "warning" not in outcome.err, outcome.err
        if own:
            state = (only_run(tmp_path / "runs") / "checkpoint.safetensors").read_bytes()
            assert b'["capturable", false]' in state
    first, second, third = losses(tmp_path / "runs")
    assert first > second > third and len(replays) >= 2 * 6 - 2


def test_scoring_and_retraining_use_it_too(quick_gpu, replays, vinn, trained, tmp_path):
    there, here = (
        vinn("evaluate", trained["gauss"], device, "--format", "json").json()
        for device in (GPU, "trainer.device=cpu")
    )
    assert there["error"] == here["error"] and there["nll"] == pytest.approx(here["nll"], rel=1e-3)
    assert vinn("prune", trained["gauss"], "--thresholds", 0.5, "--retrain", GPU).status == 0
    assert replays


@pytest.mark.parametrize(
    "words", ["row=later/swag posterior.epochs=2", "row=later/laplace", "posterior.blocks=output.*"]
)
def test_post_hoc_and_partial_posteriors_replay_and_fit(quick_gpu, replays, train, vinn, words):
    outcome = train(GPU, "trainer.max_epochs=1", *words.split())
    err = outcome.err.replace("warning: the search ended", "")  # one epoch leaves it no optimum
    assert outcome.status == 0 and "warning" not in err, err
    assert len(replays) >= (15 if "swag" in words else 5)
    assert vinn("evaluate", "runs", GPU, "--samples", "2").status == 0


def test_an_edited_equation_is_what_trains(quick_gpu, replays, train, monkeypatch, tmp_path):
    plain = SequenceNetwork.logits
    monkeypatch.setattr(SequenceNetwork, "logits", lambda *given: [2 * x for x in plain(*given)])
    words = [GPU, "row=maximum_likelihood", "trainer.max_epochs=1"]
    assert "the kernel for the network is set aside" in train(*words).err and not replays
    train(*words, "trainer.kernels=plain", runs="plain")
    assert losses(tmp_path / "runs") == pytest.approx(losses(tmp_path / "plain"), rel=1e-4)


def test_without_a_c_compiler_it_runs_the_plain_code(gpu, train, monkeypatch):
    def fail(*arguments):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(ctc, "losses_and_gradient", fail)
    outcome = train(GPU, "trainer.max_epochs=1")
    assert outcome.status == 0 and "cannot run its kernels here (Failed to find C" in outcome.err


def test_a_network_too_large_for_the_kernels_says_so(gpu):
    network, said = MdlstmNetwork(3, (300,), (), ((1, 4),)), []
    with diverting_to(said.append):
        assert isinstance(CudaBackend(gpu).engine(network, 8), ReferenceEngine)
    assert len(said) == 1 and "a level of 300 cells at 2 frequencies is too large" in said[0]


def test_a_run_too_large_for_the_gpu_is_refused_before_it_starts(gpu, train, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1000, 1000))
    assert "and the GPU leaves 0.0 GB" in train(GPU).err and not (tmp_path / "runs").exists()


def test_auto_stays_on_the_cpus_kernels_and_cuda_does_without_triton(monkeypatch):
    monkeypatch.setattr(
        choice, "gpu_or_cpu", lambda asked: torch.device(asked.replace("auto", "cuda"))
    )
    monkeypatch.setattr(choice, "find_spec", lambda name: None)
    chosen = [
        choice.choose_backend(resolve({"trainer.device": asked}).trainer, network)
        for asked, size in [("auto", 64), ("auto", 512), ("cuda", 64)]
        for network in [SequenceNetwork("lstm", 3, 4, size, 1, True)]
    ]
    assert [(type(backend), backend.device.type) for backend in chosen] == [
        *((choice.CpuBackend, "cpu"), (ReferenceBackend, "cuda"), (ReferenceBackend, "cuda"))
    ]


def test_a_run_on_the_cpu_imports_no_triton(manifest, tmp_path):
    words = ["train", "-m", *small_run(manifest, tmp_path), "trainer.device=auto", "seed=0,1"]
    program = f"""
import sys
from vinn_cli.main import main
assert main({words}) == 0
assert "triton" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
