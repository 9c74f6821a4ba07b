"""No figure that is called held out includes speech that a model has trained on."""

import csv
import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import only_run, read_result, small_run, speak, write_audio
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from vinn_cli.evaluation import scorer

SPEAKERS, TURNS = 8, 3
TURN_SECONDS = len(speak("abcd")) / 8000


def write_rows(path, rows):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(k for row in rows for k in row)))
        writer.writeheader()
        writer.writerows(rows)


def tested(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


tested.__test__ = False


def said(speaker, turn):
    name = f"s{speaker}-{turn}.wav"
    phones = np.random.default_rng([speaker, turn]).permutation(list("abcd"))
    write_audio(Path(name).absolute(), speak(phones, seed=100 * speaker + turn))
    return {"path": name, "phones": " ".join(phones), "speaker": f"s{speaker}"}


@pytest.fixture
def rows():
    return [said(speaker, turn) for speaker in range(SPEAKERS) for turn in range(TURNS)]


@pytest.fixture
def fit(vinn, tmp_path):
    def run(rows, *words, runs="runs"):
        write_rows(manifest := tmp_path / f"{runs}.csv", rows)
        outcome = vinn("train", *small_run(manifest, runs), "trainer.max_epochs=1", *words)
        return outcome.err if outcome.status else Path(outcome.out.strip().rpartition(": ")[2])

    return run


def speakers_tested(run):
    return {row["speaker"] for row in tested(run / "test.tsv")}


def as_released(run):
    (run / "heard.tsv").unlink()
    (run / "result.json").write_text(json.dumps(read_result(run) | {"heard_lines": None}))


@pytest.mark.parametrize("form", ["run", "released run", "file"])
def test_a_grown_manifest_is_scored_on_the_runs_own_test_set(vinn, fit, rows, form):
    model = run = fit(rows)
    if form == "released run":
        as_released(run)
    if form == "file":
        vinn("export", run, "--output", model := "a.vinn")
    write_rows("runs.csv", [*rows, *(said(speaker, 9) for speaker in range(SPEAKERS + 9))])
    assert vinn("evaluate", model, "data.path=runs.csv", "--output", "a.tsv").status == 0
    assert [row["id"] for row in tested("a.tsv")] == [r["id"] for r in tested(run / "test.tsv")]
    everything = vinn("evaluate", model, "data.path=runs.csv", "--split", "all")
    assert "that the model has trained on" in " ".join(everything.out.split())


def test_a_validation_set_that_trained_is_refused(vinn, fit, rows):
    run = fit(rows, "trainer.gauss_trains_on_valid=true")
    assert "has trained on all 3 utterances" in vinn("evaluate", run, "--split", "valid").err
    assert "no speaker is left for a valid set" in fit(rows, f"trainer.init_from={run}")
    again = fit(rows, f"trainer.init_from={run}", "trainer.gauss_trains_on_valid=true")
    assert read_result(again)["corpus_digest"] == read_result(run)["corpus_digest"]


@pytest.mark.parametrize("is_released", [False, True])
def test_runs_share_their_held_out_set_only_if_they_heard_the_same(
    vinn, fit, rows, monkeypatch, is_released
):
    changes = "seed=0", "seed=1", "trainer.gauss_trains_on_valid=true"
    runs = [fit(rows, change) for change in changes]
    for run in runs if is_released else []:
        as_released(run)
    choose = Mock(wraps=scorer.choose_examples)
    monkeypatch.setattr(scorer, "choose_examples", choose)
    outcome = vinn("evaluate", *runs, "--split", "valid")
    assert "1 run(s) not scored" in outcome.err and "has trained on all 3" in outcome.err
    assert choose.call_count == 2


@pytest.mark.parametrize("is_released", [False, True])
def test_a_warm_start_on_a_part_is_tested_on_unheard_speakers_or_refused(fit, rows, is_released):
    source = fit(rows, runs="source")
    if is_released:
        as_released(source)
    start, unheard = f"trainer.init_from={source}", speakers_tested(source)
    assert speakers_tested(fit([*rows[1:], said(SPEAKERS, 0)], start)) == unheard
    part = [row for row in rows if row["speaker"] not in unheard]
    assert "no speaker is left" in fit(part, start)
    assert "the test set is only 1 test utterance(s) that the model" in fit(
        [
            part[0] | {"split": "test"},
            said(20, 0) | {"split": "valid"},
            said(21, 0) | {"split": "train"},
        ],
        start,
    )


def test_held_out_speakers_can_be_held_out_again(vinn, fit, rows):
    first = fit(rows, runs="first")
    grown = rows + [said(speaker, 0) for speaker in range(SPEAKERS, 30)]
    assert speakers_tested(fit(grown)) != speakers_tested(first)
    again = fit(grown[::-1], f"data.splits_from={first}")
    assert speakers_tested(again) == speakers_tested(first)
    assert vinn("prune", again, "--thresholds", "0").status == 0
    assert "nothing that" in fit(grown[len(rows) :], f"data.splits_from={first}")


def test_an_unnamed_row_trains_and_client_id_names_speakers(fit, rows):
    named = fit(rows)
    renamed = [{"path": r["path"], "phones": r["phones"], "client_id": r["speaker"]} for r in rows]
    assert fit(renamed) == named
    with_blank = fit([*rows, said(0, 9) | {"speaker": ""}])
    assert speakers_tested(with_blank) == speakers_tested(named)
    assert read_result(with_blank)["utterances"] == {"train": 19, "valid": 3, "test": 3}


def test_audio_in_two_splits_does_not_train(fit, rows):
    rows = [
        row | {"split": {"s0": "test", "s1": "valid"}.get(row["speaker"], "train")} for row in rows
    ]
    clean = fit(rows)
    shutil.copy(rows[0]["path"], "copy.wav")
    leaks = [{"path": "copy.wav"}, {"path": rows[4]["path"], "start": 0.3}]
    assert fit(rows + [rows[-1] | leak for leak in leaks]) == clean


def test_a_few_words_said_many_times_are_held_out_by_recording(vinn, fit):
    rows = [
        {
            "path": write_audio(Path(f"{word}{n}.wav").absolute(), speak(word, seed=n)),
            "phones": word,
        }
        for word in "abcd"
        for n in range(10)
    ]
    run = fit(rows)
    assert len({row["reference"] for row in tested(run / "test.tsv")}) > 1
    assert "held out by recording" in " ".join(vinn("report", "runs").out.split())


def test_a_damaged_record_is_never_believed_and_is_mended(vinn, fit, rows):
    record = (run := fit(rows)) / "heard.tsv"
    whole = record.read_text()
    record.write_text("".join(whole.splitlines(keepends=True)[:5]))
    assert "heard.tsv is missing or damaged" in vinn("evaluate", run).err
    assert fit(rows) == only_run(Path("runs")).absolute() and record.read_text() == whole


def test_the_likelihood_says_what_share_it_covers(vinn, trained):
    write_rows("a.csv", [said(0, 0), said(0, 1) | {"phones": "z " * 12}])
    assert "25.0%" in vinn("evaluate", trained["gauss"], "data.path=a.csv").out


STEPS = st.tuples(
    st.sampled_from(["add", "drop", "rename", "move", "relabel", "warm", "warm from a file"]),
    st.integers(0, 2**16),
)


@given(st.booleans(), st.lists(STEPS, min_size=3, max_size=7))
@settings(max_examples=15, phases=[Phase.generate])  # shrinking would take many minutes
def test_no_history_puts_trained_speech_into_a_test_figure(
    vinn, tmp_path_factory, monkeypatch, has_speakers, steps
):
    """The test keeps its own books: which seconds of which recording each row is."""
    monkeypatch.chdir(folder := tmp_path_factory.mktemp("history"))
    names = {n: f"{n}.wav" for n in range(14)}
    for n, name in names.items():
        turns = [speak("abcd", seed=9 * n + turn) for turn in range(TURNS)]
        write_audio(folder / name, np.concatenate(turns))
    spans = [(n, turn * TURN_SECONDS + 0.1, n) for n in range(7) for turn in range(TURNS)]
    trained, batches = set(), []

    def write(**columns):
        rows = [
            {
                "path": names[n],
                "start": f"{start:.3f}",
                "end": f"{start + 0.5:.3f}",
                "phones": "a b",
            }
            | {"speaker": f"s{speaker}" if has_speakers else ""}
            | columns
            for n, start, speaker in spans
        ]
        write_rows("list.csv", rows)

    def speech_of(identifier):
        name, _, start = identifier.partition("@")
        return next(n for n in names if names[n] == name), float(start)

    def check(scores):
        for n, start in (speech_of(row["id"]) for row in tested(scores)):
            assert not any(m == n and abs(start - other) < 0.498 for m, other in trained)

    def evaluate(model):
        outcome = vinn("evaluate", model, "data.path=list.csv", "--output", "scores.tsv", "--force")
        if outcome.status:
            assert "trained on" in outcome.err, outcome.err
            return []
        check("scores.tsv")
        return [row["id"] for row in tested("scores.tsv")]

    def train(*words):
        batches.clear()
        words = [*small_run("list.csv", "runs"), "trainer.max_epochs=1", *words]
        outcome = vinn("train", *words, "--force")
        if outcome.status:
            assert "left" in outcome.err, outcome.err
            return None
        trained.update(speech_of(example.utterance.id) for example in batches)
        check((run := Path(outcome.out.strip().rpartition(": ")[2])) / "test.tsv")
        return run

    from vinn_cli.training import loop

    start_training = loop.Training.__init__
    with monkeypatch.context() as spying:
        spying.setattr(
            loop.Training,
            "__init__",
            lambda self, *a, **k: (
                start_training(self, *a, **k) or batches.extend(self.dataset.train)
            ),
        )
        write()
        model = train()
        for step, seed in steps:
            random = np.random.default_rng(seed)
            picked = random.random(len(spans)) < 0.4
            if step == "add":
                spans += [(n, random.uniform(0.1, 1.7), n) for n in random.choice(14, 4).tolist()]
            elif step == "drop" and len(spans) > 15:
                spans[:] = [span for span, gone in zip(spans, picked, strict=True) if not gone]
            elif step == "rename":  # each takes another's name
                old = dict(names)
                names.update(zip(old, random.permutation([*old.values()]).tolist(), strict=True))
                contents = {n: Path(old[n]).read_bytes() for n in old}
                for n, content in contents.items():
                    Path(names[n]).write_bytes(content)
            elif step in ("move", "relabel"):
                for i in np.flatnonzero(picked):
                    n, start, speaker = spans[i]
                    moved = n, random.uniform(0.1, 1.7), speaker
                    spans[i] = moved if step == "move" else (n, start, random.integers(14))
            write()
            if step == "warm from a file" and model.is_dir():
                vinn("export", model, "--output", model := Path(f"{model.name}.vinn"))
            if step.startswith("warm"):
                model = train(f"trainer.init_from={model}") or model
            evaluate(model)

        # With a voice that no model has met, there is something to score.
        names[14] = "new.wav"
        write_audio(folder / "new.wav", speak("abcdabcd", seed=999))
        spans[:] = [*spans[:4], (14, 0.1, 14)]
        write(split="test")
        assert "new.wav@0.1" in evaluate(model)


@pytest.mark.parametrize("exported", [False, True])
def test_any_span_of_a_converted_recording_is_known_and_a_lossy_one_gives_no_zero(vinn, exported):
    rows = []
    for number, split in enumerate(["train", "train", "valid", "test"]):
        samples = np.int16(32767 * speak("abcdabcd", seed=number))
        for ending in ("flac", "wav", "mp3"):
            write_audio(Path(f"{number}.{ending}").absolute(), samples)
        rows.append(
            {"path": f"{number}.flac", "start": 0, "end": 1, "phones": "a b", "split": split}
        )
    write_rows("own.csv", rows)
    vinn("train", *small_run("own.csv", "runs"))
    model = only_run(Path("runs"))
    if exported:
        vinn("export", model, "--output", model := "a.vinn")

    def figures(ending):
        span = {"start": 0.2, "end": 0.9, "phones": "a b", "split": "test"}
        write_rows("other.csv", [{"path": f"{number}.{ending}"} | span for number in (0, 1, 3)])
        found = vinn("evaluate", model, "data.path=other.csv", "--format", "json").json()
        return found["utterances"], found["left_out"], found["trained_on"]

    assert figures("wav") == (1, 2, 0)
    assert figures("mp3") == (3, 0, None)
