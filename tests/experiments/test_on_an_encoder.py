"""features=whisper, through the commands."""

import shutil

import pytest
import yaml
from helpers import only_run, read_result, small_run, speak, write_audio, write_whisper

import vinn_cli
from recipes.trials import ENCODER_SEARCHES
from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand
from vinn_cli.main import main
from vinn_cli.model.building import untrained
from vinn_cli.training.sizing import provisionally_sized


def on(encoder):
    return ["features=whisper", f"features.model={encoder}"]


@pytest.fixture(scope="module")
def run(manifest, whisper, tmp_path_factory):
    runs = tmp_path_factory.mktemp("encoder")
    length = ["trainer.max_epochs=30", "trainer.schedule_epochs=30", "optimizer.lr=0.03"]
    words = [*small_run(manifest, runs), *length, "protocol=modern", *on(whisper)]
    assert main(["train", *words]) == 0
    return only_run(runs)


@pytest.fixture
def audio(tmp_path):
    return write_audio(tmp_path / "one.wav", speak("cab"))


def sent(run, folder, encoder):
    """A copy of the run that names another encoder."""
    copy = shutil.copytree(run, folder / "sent")
    config = yaml.safe_load((copy / "config.yaml").read_text())
    config["features"]["model"] = str(encoder)
    (copy / "config.yaml").write_text(yaml.safe_dump(config))
    return copy


def test_every_command_takes_the_run_but_onnx_refuses_it_by_name(vinn, run, audio, whisper):
    error = read_result(run)["error"]
    assert vinn("evaluate", run, "--format", "json").json()["error"] == error < 15
    assert vinn("prune", run, "--thresholds", "0", "--format", "json").json()[0]["error"] == error
    assert vinn("export", run, "--output", "a.vinn").status == 0
    for model in (run, "a.vinn"):
        assert vinn(
            "transcribe", model, audio, "--whole", f"features.model={whisper}"
        ).out.endswith("\tc a b\n")
    assert "features=whisper" in vinn("export", run, "--output", "a.onnx").err
    assert "features.model=tiny, (random)" in vinn("report", run, "--format", "markdown").out
    assert "whisper-" in vinn("cache", "--format", "csv").out
    assert str(whisper.parent) not in (run / "result.json").read_text()


@pytest.mark.parametrize("protocol", ["quick", "modern"])
def test_every_row_is_that_row_on_the_encoder(protocol):
    for job in expand(["row=glob([*,later/*])", f"protocol={protocol}", "features=whisper"], True):
        settings = resolve(job)
        assert (settings.row, settings.departures) == (job["row"], {"features": "whisper"})


def test_the_weights_and_the_layer_make_the_run_and_their_place_does_not(train, whisper, tmp_path):
    copy = shutil.copytree(whisper, tmp_path / "copy")
    assert train(*on(whisper), "features.layer=2").status == 0
    assert "Already finished" in train(*on("copy"), "features.layer=2").err
    assert "Already finished" not in train(*on(copy), "features.layer=1").err
    write_whisper(copy, seed=1)
    assert "Already finished" not in train(*on(copy), "features.layer=2").err
    assert len(list((tmp_path / "runs").iterdir())) == 3
    assert "features.layer=4, but" in train(*on(whisper), "features.layer=4").err


def test_other_weights_under_the_same_name_are_refused(vinn, train, run, audio, whisper, tmp_path):
    write_whisper(tmp_path / "other", seed=1)
    copy = sent(run, tmp_path, tmp_path / "other")
    for outcome in (vinn("transcribe", copy, audio), train(f"trainer.init_from={copy}")):
        assert outcome.status == 1 and "trained on other weights" in outcome.err
    assert vinn("transcribe", copy, audio, f"features.model={whisper}").status == 0
    assert vinn_cli.load(copy, encoder=whisper).transcribe(audio, whole=True) == list("cab")
    assert train(f"trainer.init_from={copy}", f"features.model={whisper}").status == 0


def test_a_model_that_was_sent_fetches_no_strangers_encoder(vinn, train, run, audio, hub, tmp_path):
    copy = sent(run, tmp_path, "someone/whisper-base")
    for outcome in (vinn("transcribe", copy, audio), train(f"trainer.init_from={copy}")):
        assert outcome.status == 1 and "only OpenAI's are downloaded unasked" in outcome.err
    asked = vinn("transcribe", copy, audio, "features.model=someone/whisper-base")
    assert "cannot download someone/whisper-base" in asked.err


@pytest.mark.parametrize("command", ["train", "prepare"])
def test_offline_one_line_says_what_to_do(vinn, hub, command):
    outcome = vinn(command, "features=whisper")
    assert outcome.status == 1 and outcome.err.count("\n") == 1
    assert "go online once" in outcome.err and "features.model=DIR" in outcome.err


@pytest.mark.parametrize("row", [search.row for search in ENCODER_SEARCHES])
def test_each_tuned_row_passes_its_checks_as_far_as_the_download(vinn, hub, row):
    outcome = vinn("train", "protocol=modern", "features=whisper", f"row={row}")
    assert "features.model=DIR" in outcome.err


@pytest.mark.parametrize(
    "words",
    [
        ["protocol=quick"],
        ["protocol=modern", "features.model=openai/whisper-small"],
        ["protocol=modern", "model.size=64"],
    ],
)
def test_ivon_has_a_default_rate_only_where_it_was_tuned(vinn, hub, words):
    outcome = vinn("train", "features=whisper", "row=later/ivon", *words)
    assert "no default optimizer.lr" in outcome.err


def test_a_warm_start_brings_the_encoder_and_what_goes_with_it(train, run, tmp_path, hub):
    outcome = train("protocol=modern", f"trainer.init_from={run}", "trainer.max_epochs=1")
    assert outcome.status == 0, outcome.err
    theirs, ours = read_result(run), read_result(only_run(tmp_path / "runs"))
    assert ours["settings"]["features"] == theirs["settings"]["features"]
    assert ours["settings"]["augment"] == theirs["settings"]["augment"]
    assert ours["error"] < 15


def test_the_encoder_runs_on_the_device_that_was_asked_for(vinn, whisper, tmp_path, monkeypatch):
    monkeypatch.setenv("VINN_CACHE_DIR", str(tmp_path / "empty"))
    assert (
        "trainer.device=cuda:99, but" in vinn("prepare", *on(whisper), "trainer.device=cuda:99").err
    )


@pytest.mark.parametrize("protocol", ["quick", "modern"])
def test_a_network_on_the_encoder_starts_by_expecting_blanks(whisper, protocol):
    typed = {"protocol": protocol, "features": "whisper", "features.model": str(whisper)}
    settings = provisionally_sized(resolve(typed))
    network, weights = untrained(settings, outputs=40)
    biases = network.layout.split(weights)["output.bias"]
    assert biases.softmax(0)[0] == pytest.approx(0.8, abs=0.05)
    assert resolve(typed | {"model.init_blank": 0}).departures["model.init_blank"] == 0
