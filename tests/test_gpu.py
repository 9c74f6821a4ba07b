"""The same results on a card as on the processor."""

import numpy as np
import pytest
import torch
from helpers import only_run, rate_for, read_history, read_result, speak, write_audio

from vinn_cli.backends.base import Batch
from vinn_cli.backends.reference.engine import PlainEngine
from vinn_cli.config import ONE_CORE
from vinn_cli.recognition.building import untrained
from vinn_cli.recognition.runtime import computing
from vinn_cli.resolving.overrides import resolve
from vinn_cli.runs.rows import row_definitions
from vinn_cli.speech.features import compute_features, feature_width

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

CARD = "trainer.device=cuda"


@pytest.mark.parametrize("model", ["lstm", "rnn", "mdlstm"])
def test_a_network_has_the_same_loss_and_gradient(model):
    settings, random = resolve({"model": model}), np.random.default_rng(0)
    network, weights = untrained(settings, outputs=5)
    width = feature_width(settings.features)
    features = [random.standard_normal((frames, width), np.float32) for frames in (40, 25)]
    batch = Batch(features, [np.array([1, 1, 4]), np.array([2])])
    with computing(1):
        here, there = (
            PlainEngine(network).loss_and_gradient(weights.to(device), batch)
            for device in ("cpu", "cuda")
        )
    assert there.loss.item() == pytest.approx(here.loss.item(), rel=1e-5)
    assert (there.gradient.cpu() - here.gradient).norm() < 1e-4 * here.gradient.norm()


@pytest.mark.parametrize("row", row_definitions())
def test_each_row_learns_extends_and_scores_the_same_on_the_processor(train, vinn, tmp_path, row):
    for epochs in (2, 4):
        outcome = train(CARD, f"row={row}", f"trainer.max_epochs={epochs}", *rate_for(row))
        assert outcome.status == 0, outcome.err
    result = read_result(run := only_run(tmp_path / "runs"))
    losses = [float(line["valid_loss"]) for line in read_history(run)]
    assert result["hardware"]["device"] != "cpu" and len(losses) == 4 and losses[3] < losses[0]
    there, here = (
        vinn("evaluate", run, device, "--format", "json").json()
        for device in (CARD, "trainer.device=cpu")
    )
    assert there["error"] == result["error"] and here["nll"] == pytest.approx(
        there["nll"], rel=1e-4
    )


def test_the_other_commands_run_there(vinn, train, trained, tmp_path):
    run, audio = trained["gauss"], write_audio(tmp_path / "a.wav", speak("abc"))
    heard = [vinn("transcribe", run, audio, "--whole", d).out for d in (CARD, "trainer.device=cpu")]
    assert heard[0] == heard[1] != ""
    for outcome in (
        vinn("evaluate", run, "--samples", 3, CARD),
        vinn("align", run, audio, "--phones", "a b c", CARD),
        vinn("prune", run, "--thresholds", 0.5, "--retrain", CARD),
        vinn("prune", trained["spike_slab"], CARD),
        vinn("export", run, "--output", "a.vinn", CARD),
        vinn("transcribe", "a.vinn", audio, CARD),
        train(CARD, f"trainer.init_from={run}", "prior=previous"),
    ):
        assert outcome.status == 0, outcome.err


def test_the_encoder_gives_the_same_frames(whisper):
    settings = resolve({"features": "whisper", "features.model": str(whisper)}).features
    samples, card = np.float32(speak("abcd" * 50)), ONE_CORE.model_copy(update={"device": "cuda"})
    with computing(1):
        here, there = (compute_features(samples, 8000, settings, m) for m in (ONE_CORE, card))
    np.testing.assert_allclose(there, here, atol=5e-3)
