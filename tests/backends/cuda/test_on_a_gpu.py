"""What only a real GPU can show."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import (
    VINN,
    fingerprint,
    only_run,
    rate_for,
    read_history,
    read_result,
    save_listings,
    speak,
    wait_for,
    write_audio,
)

from vinn_cli.backends.base import Batch
from vinn_cli.backends.reference.engine import ReferenceEngine
from vinn_cli.compose.overrides import resolve
from vinn_cli.config.trainer import ONE_CORE
from vinn_cli.features.extractor import compute_features, extractor_of
from vinn_cli.model.building import untrained
from vinn_cli.model.runtime import computing
from vinn_cli.runs.rows import row_definitions

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

GPU = "trainer.device=cuda"


@pytest.mark.parametrize("model", ["lstm", "rnn", "mdlstm"])
def test_a_network_has_the_same_loss_and_gradient(model):
    settings, random = resolve({"model": model}), np.random.default_rng(0)
    network, weights = untrained(settings, outputs=5)
    width = extractor_of(settings.features).width
    features = [random.standard_normal((frames, width), np.float32) for frames in (40, 25)]
    batch = Batch(features, [np.array([1, 1, 4]), np.array([2])])
    with computing(1):
        here, there = (
            ReferenceEngine(network).loss_and_gradient(weights.to(device), batch)
            for device in ("cpu", "cuda")
        )
    assert there.loss.item() == pytest.approx(here.loss.item(), rel=1e-5)
    assert (there.gradient.cpu() - here.gradient).norm() < 1e-4 * here.gradient.norm()


@pytest.mark.parametrize("row", row_definitions())
def test_each_row_learns_extends_and_scores_the_same_on_the_processor(train, vinn, tmp_path, row):
    for epochs in (2, 4):
        outcome = train(GPU, f"row={row}", f"trainer.max_epochs={epochs}", *rate_for(row))
        assert outcome.status == 0, outcome.err
    result = read_result(run := only_run(tmp_path / "runs"))
    losses = [float(line["valid_loss"]) for line in read_history(run)]
    assert result["hardware"]["device"] != "cpu" and len(losses) == 4 and losses[3] < losses[0]
    there, here = (
        vinn("evaluate", run, device, "--format", "json").json()
        for device in (GPU, "trainer.device=cpu")
    )
    assert there["error"] == result["error"] and here["nll"] == pytest.approx(
        there["nll"], rel=1e-4
    )


def test_a_seed_gives_the_same_bits_alone_in_a_sweep_and_after_a_kill(vinn, manifest, tmp_path):
    rows = [*row_definitions(), "later/spike_slab"]
    corpus = ["data=manifest", f"data.path={manifest}", "data.sample_rate=8000"]
    words = ["protocol=paper", *corpus, "trainer.max_epochs=6", "decoding.method=best_path", GPU]
    sweep = [*VINN, "train", "-m", f"row={','.join(rows)}", "seed=0,1", *words]
    whole = subprocess.run([*sweep, "runs_dir=whole"], capture_output=True, text=True)
    assert whole.returncode == 0, whole.stderr
    assert "CUDA graph" not in whole.stderr and "reference implementation" not in whole.stderr
    with subprocess.Popen([*sweep, "runs_dir=killed"]) as killed:
        wait_for(lambda: any(tmp_path.glob("killed/*/checkpoint.safetensors")), killed)
        killed.kill()
    subprocess.run([*sweep, "runs_dir=killed"], check=True)
    for row in rows:
        assert vinn("train", f"row={row}", *words, "runs_dir=alone").status == 0
    for runs, count in (("alone", len(rows)), ("killed", 2 * len(rows))):
        folders = list((tmp_path / runs).iterdir())
        assert len(folders) == count
        for run in folders:
            assert fingerprint(run)[1:] == fingerprint(tmp_path / "whole" / run.name)[1:], run


def test_deep_runs_with_two_streams_each_learn_together_as_they_do_alone(train, tmp_path):
    words = ["model.size=128", "model.layers=3", "augment=speech", GPU]
    assert train("-m", "seed=0,1,2,3,4,5", *words).status == 0
    train("seed=5", *words, runs="alone")
    alone = only_run(tmp_path / "alone")
    lone, together = (
        [float(line["error_nats"]) for line in read_history(run)]
        for run in (alone, tmp_path / "runs" / alone.name)
    )
    assert together == pytest.approx(lone, rel=1e-3)


def test_the_manuals_own_classes_train_there(train, tmp_path, monkeypatch, replays):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for page in ("tutorial.md", "own-method.md"):
        save_listings(page, tmp_path)
    own = ["optimizer=rmsprop", "posterior=shared_sigma", "prior=student", "augment=noisy"]
    captured = train("--config-dir", "lab", *own, GPU)
    assert captured.status == 0 and "warning" not in captured.err and replays, captured.err


def test_a_capture_that_cuda_breaks_off_harms_no_later_run(train, monkeypatch, replays):
    with monkeypatch.context() as unwatched:
        unwatched.setattr("vinn_cli.backends.cuda.tracing._needs_values", lambda *given: False)
        unwatched.setattr("vinn_cli.backends.cuda.tracing._COPIES", set())
        broken = train("prior=laplace", GPU)  # its refit reads the GPU from the host
    assert broken.status == 0 and "its capture failed" in broken.err and not replays, broken.err
    later = train(GPU, runs="later")
    assert later.status == 0 and "warning" not in later.err and replays, later.err


def test_the_other_commands_run_there(vinn, train, trained, tmp_path):
    run, audio = trained["gauss"], write_audio(tmp_path / "a.wav", speak("abc"))
    heard = [vinn("transcribe", run, audio, "--whole", d).out for d in (GPU, "trainer.device=cpu")]
    assert heard[0] == heard[1] != ""
    for outcome in (
        vinn("evaluate", run, "--samples", 3, GPU),
        vinn("align", run, audio, "--phones", "a b c", GPU),
        vinn("prune", run, "--thresholds", 0.5, "--retrain", GPU),
        vinn("prune", trained["spike_slab"], GPU),
        vinn("export", run, "--output", "a.vinn", GPU),
        vinn("transcribe", "a.vinn", audio, GPU),
        train(GPU, f"trainer.init_from={run}", "prior=previous"),
    ):
        assert outcome.status == 0, outcome.err


def test_the_encoder_gives_the_same_frames(whisper):
    settings = resolve({"features": "whisper", "features.model": str(whisper)}).features
    samples, on_gpu = np.float32(speak("abcd" * 50)), ONE_CORE.model_copy(update={"device": "cuda"})
    with computing(1):
        here, there = (compute_features(samples, 8000, settings, m) for m in (ONE_CORE, on_gpu))
    np.testing.assert_allclose(there, here, atol=5e-3)
