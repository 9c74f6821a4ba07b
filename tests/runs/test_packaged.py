"""The models that go by name."""

import os
import shutil

import pytest
from helpers import PROMPTS, ROOT, only_run, read_result

import vinn_cli
from vinn_cli.compose.overrides import resolve
from vinn_cli.decoding.error_rate import score
from vinn_cli.features.whisper import hub
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.identity import Identity
from vinn_cli.runs.packaged import MODELS
from vinn_cli.runs.vinn_file import open_stored
from vinn_cli.training.sizing import sized

PROMPT = PROMPTS / "vm-tooshort.opus"
SAID = "y ao r m eh s ah jh ih z t uw sh ao r t"


@pytest.fixture
def real_encoder():
    if not (os.environ.get("CI") or hub._on_this_machine("openai/whisper-base", hub.WEIGHTS)):
        pytest.skip("whisper-base is a download of 290 MB; `vinn transcribe english` makes it")
    for name in (hub.CONFIG, hub.WEIGHTS):
        hub.file_of("openai/whisper-base", name)


def test_english_hears_a_recording_with_draws(vinn, real_encoder):
    shown = vinn("transcribe", "english", PROMPT).out.split("\t")[1]
    assert shown in (ROOT / "docs/start/tutorial.md").read_text(encoding="utf-8")
    _, phones, confidence = vinn("transcribe", "english", PROMPT, "--samples", "4").out.split("\t")
    assert score("", SAID.split(), phones.split()).errors <= 1
    assert 0.5 < float(confidence) <= 1


def test_english_is_the_published_run_and_the_one_that_its_command_makes():
    folder = RunFolder(MODELS["english"])
    result, stored = folder.finished_result(), folder.read_settings()
    assert folder.is_whole(result)
    assert read_result(ROOT / "results/minilibri-whisper" / result.folder) == read_result(
        folder.path
    )
    typed = resolve({"protocol": "modern", "features": "whisper", "data": "minilibri"})
    encoder = typed.features.model_copy(update={"layer": 6, "digest": stored.features.digest})
    settings = sized(typed.model_copy(update={"features": encoder}), utterances=3696, hours=3.1)
    assert Identity.of(settings, result.corpus_digest).is_that_of(result)


def test_english_small_is_the_published_run_and_needs_no_download(vinn, hub):
    (published,) = ROOT.glob("results/minilibri-modern/*-adaptive_weight_noise-seed0-*")
    assert open_stored(MODELS["english-small"]).run_id() == read_result(published)["id"]
    assert len(vinn_cli.load("english-small").transcribe(PROMPT)) > 5
    outcome = vinn("transcribe", "english", PROMPT)
    assert outcome.status == 1 and outcome.err.count("\n") == 1 and "english-small" in outcome.err


def test_a_warm_start_and_the_report_take_a_name(vinn, manifest, tmp_path):
    data = ["data=manifest", f"data.path={manifest}", "runs_dir=runs"]
    assert (
        vinn("train", *data, "trainer.init_from=english-small", "trainer.max_epochs=1").status == 0
    )
    assert "init_from: english-small\n" in (only_run(tmp_path / "runs") / "config.yaml").read_text()
    (line,) = vinn("report", "english", "--no-paper", "--format", "json").json()
    assert line["error"] == read_result(MODELS["english"])["error"]


def test_a_path_that_exists_wins(vinn, trained, tmp_path):
    shutil.copytree(trained["delta"], tmp_path / "english")
    assert vinn_cli.load("english").phones == list("abcd")
    (tmp_path / "english-small").mkdir()
    assert "taken as the folder of that name" in vinn("transcribe", "english-small", PROMPT).err


def test_a_folder_of_runs_may_have_a_models_name(vinn, trained, tmp_path):
    shutil.copytree(trained["delta"], tmp_path / "english/one")
    (line,) = vinn("report", "english", "--no-paper", "--format", "json").json()
    assert line["corpus"] == "tones"


@pytest.mark.parametrize("name", MODELS)
def test_each_knows_its_recordings_in_any_lossless_form(name):
    heard = open_stored(name).read_seen_audio()
    assert heard.knows_recordings
