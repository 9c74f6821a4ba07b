import json
import re

import numpy as np
import onnxruntime
import pytest
from helpers import ROOT, only_run, speak, write_audio

import vinn_cli

PAGE = ROOT / "docs/recogniser/export.md"


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["protocol=modern", "model.layers=2", "decoding.lm_beside=false"],
        [
            "features.energy=true",
            "features.deltas=2",
            "features.normalise=utterance",
            "features.sample_rate=11025",
        ],
        ["model=rnn", "model.bidirectional=false", "features.stack=1"],
    ],
)
def test_the_graph_gives_the_runs_log_probabilities_at_any_length(train, vinn, tmp_path, words):
    train(*words, "trainer.max_epochs=1", "trainer.kernels=plain")
    assert vinn("export", only_run(tmp_path / "runs"), "--output", "a.onnx").status == 0
    run, session = (
        vinn_cli.load(only_run(tmp_path / "runs")),
        onnxruntime.InferenceSession("a.onnx"),
    )
    assert json.loads(session.get_modelmeta().custom_metadata_map["phones"]) == run.phones
    audio = np.pad(speak("abcd" * 3, run.sample_rate), (0, 900)).astype(np.float32)
    for length in (1, 199, 281, 1000, 1085, len(audio)):
        (found,) = session.run(["log_probs"], {"audio": audio[:length]})
        np.testing.assert_allclose(found, run.log_probs(audio[:length], whole=True), atol=2e-3)


def test_the_docs_decode_it(vinn, trained, tmp_path, capsys):
    vinn("export", trained["gauss"], "--output", "model.onnx")
    write_audio(tmp_path / "one.wav", speak("cab"))
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1], {})
    assert capsys.readouterr().out == "c a b\n"


def test_other_features_are_refused_by_name(train, vinn, tmp_path):
    train("features=mfcc", "trainer.max_epochs=1", "trainer.kernels=plain")
    assert "features=mfcc" in vinn("export", only_run(tmp_path / "runs"), "--output", "a.onnx").err
