import sys

import pytest
from helpers import only_run, read_result, speak, write_audio

SOURCE = """
import torch

class Bands:
    def __init__(self, window):
        self.window = window

    def __call__(self, samples):
        print("extracting")
        assert samples.abs().max() <= 1
        frames = samples.unfold(0, self.window, self.window)
        return torch.fft.rfft(frames).abs()[:, 1:].unflatten(1, (20, -1)).mean(2).log()
"""
WORDS = ["--config-dir", "lab", "features=bands", "trainer.kernels=plain"]


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    (tmp_path / "lab/features").mkdir(parents=True)
    keys = "_target_: bands.Bands\nsample_rate: 16000\nwindow: 480\n"
    (tmp_path / "lab/features/bands.yaml").write_text(keys)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(text):
        sys.modules.pop("bands", None)
        (tmp_path / "lab/bands.py").write_text(f"{text}# {tmp_path}")

    write(SOURCE)
    yield write
    sys.modules.pop("bands", None)


def test_they_train_are_cached_by_their_source_and_need_trust(train, vinn, lab, tmp_path):
    assert train(*WORDS, "optimizer.lr=0.03", "trainer.max_epochs=25").out.count("extracting") > 38
    run = only_run(tmp_path / "runs")
    assert read_result(run)["error"] < 15
    assert train(*WORDS, "features.normalise=utterance", runs="again").out.count("extracting") < 5
    audio = write_audio(tmp_path / "one.wav", speak("cab"))
    assert "add --trust-code" in vinn("transcribe", run, audio).err
    assert vinn("transcribe", run, audio, "--trust-code", "--whole").out.endswith("\tc a b\n")
    assert "features=bands" in vinn("report", "runs").out
    lab(SOURCE.replace(".log()", ".sqrt()"))
    outcome = train(*WORDS)
    assert outcome.out.count("extracting") > 38 and str(run) not in outcome.out
    assert "custom-" in vinn("cache").out


def test_what_augment_cannot_do_to_them_is_refused(train):
    assert "features=bands has no frequency axis" in train(*WORDS, "augment=speech").err
    assert (
        train(*WORDS, "augment=speech", "augment.warp=0", "augment.frequency_masks=0").status == 0
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".log()", ".log()[0]", "returned Tensor of shape [20]; expected [frames, width]"),
        (".log()", ".log() / 0", "not finite"),
        ("<= 1", "<= 1 and len(samples) > 9000", ".wav: bands.Bands(samples["),
    ],
)
def test_a_fault_is_named(train, lab, old, new, message):
    lab(SOURCE.replace(old, new))
    assert message in train(*WORDS).err


def test_a_closed_group_says_so(train, tmp_path):
    (tmp_path / "lab/data").mkdir()
    (tmp_path / "lab/data/mine.yaml").write_text("_target_: mine.Corpus\n")
    assert "that group is closed" in train("--config-dir", "lab", "data=mine").err
