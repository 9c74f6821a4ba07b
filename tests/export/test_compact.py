"""The .vinn file."""

import hashlib
import json
import lzma
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import only_run, read_result, speak, write_audio, write_corpus
from hypothesis import given, settings
from hypothesis import strategies as st

import vinn_cli
from vinn_cli.main import main
from vinn_cli.runs import vinn_file, weight_code
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.vinn_file import open_stored

STORED = Path(__file__).parent / "stored"
FILE = STORED / "format1.vinn"
HEAD = 13  # bytes before the body


def resealed(body):
    return FILE.read_bytes()[:5] + hashlib.sha256(body).digest()[:8] + body


def rebuilt(change):
    """The stored file with `change(header, arrays)` made, and a right checksum."""
    unpacker = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=vinn_file._LZMA)
    arrays = safetensors.numpy.load(unpacker.decompress(FILE.read_bytes()[HEAD:]))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    packed = lzma.compress(safetensors.numpy.save(arrays), lzma.FORMAT_RAW, filters=vinn_file._LZMA)
    return resealed(packed + unpacker.unused_data)


@pytest.fixture(scope="module")
def files(trained, tmp_path_factory):
    paths = {name: tmp_path_factory.mktemp("files") / f"{name}.vinn" for name in trained}
    for name, path in paths.items():
        assert main(["export", str(trained[name]), "--output", str(path)]) == 0
    return paths


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=3),
    st.sampled_from([0, 0.3, 5, 1e5]),
)
def test_free_bits_round_to_the_nearest_and_the_code_gives_them_back(shapes, scale):
    targets = [scale * np.random.default_rng(0).standard_normal(shape) for shape in shapes]
    multiples, code = weight_code.encode(targets, [np.ones(shape) for shape in shapes], 0)
    for target, written, read in zip(
        targets, multiples, weight_code.decode(code, shapes), strict=True
    ):
        assert (written == target.round()).all() and (read == written).all()


def test_the_code_is_near_the_entropy_and_empty_rows_are_nearly_free():
    chances = np.array([0.05, 0.9, 0.05])
    target = np.random.default_rng(0).choice([-1.0, 0, 1], (200, 200), p=chances)
    half_empty = 9 * np.random.default_rng(0).standard_normal((200, 200))
    half_empty[::2] = 0
    entropies = -(chances * np.log2(chances)).sum(), np.log2(9 * np.sqrt(2 * np.pi * np.e)) / 2
    for matrix, entropy in zip((target, half_empty), entropies, strict=True):
        _, code = weight_code.encode([matrix], [np.ones(matrix.shape)], 0)
        assert 32 * len(code) / matrix.size == pytest.approx(entropy, rel=0.05)


@pytest.mark.parametrize("posterior", ["gauss", "delta", "spike_slab"])
def test_the_file_has_the_error_that_was_printed(
    vinn, trained, manifest, tmp_path, monkeypatch, posterior
):
    monkeypatch.setattr("vinn_cli.export.compact._LEAST_PHONES", 10)

    def export(tolerance):
        words = ["--output", "a.vinn", "--tolerance", tolerance, "--format", "json"]
        return vinn("export", trained[posterior], *words).json()[0]

    loose, exact = export(80), export(0)
    assert loose["bytes"] < exact["bytes"] == (tmp_path / "a.vinn").stat().st_size
    assert exact["bytes"] < exact["float32_bytes"] / 3
    words = [f"data.path={manifest}", "--split", "valid", "--format", "json"]
    again = vinn("evaluate", "a.vinn", *words).json()["error"]
    assert (
        again
        == exact["error"]
        <= exact["error_before"]
        == read_result(trained[posterior])["valid_error"]
    )
    assert (exact["complexity_bytes"] is None) == (posterior == "delta")


def test_a_few_phones_cannot_justify_coarse_steps(vinn, trained):
    words = ["--output", "a.vinn", "--tolerance", "80", "--format", "json"]
    outcome = vinn("export", trained["gauss"], *words)
    (record,) = outcome.json()
    assert record["split"] == "valid and train" and record["error"] < record["error_before"] + 5
    assert "too few to judge by" in outcome.err


def test_a_file_serves_as_a_run_does_but_for_its_posterior(vinn, train, files, tmp_path):
    file, audio = files["gauss"], write_audio(tmp_path / "one.wav", speak("cab"))
    model = vinn_cli.load(file)
    assert vinn("transcribe", file, audio, "--whole").out.endswith("\tc a b\n")
    assert model.transcribe(audio, whole=True) == list("cab")
    train(f"trainer.init_from={file}", "optimizer.lr=1e-9", "trainer.max_epochs=1")
    for name, block in vinn_cli.load(only_run(tmp_path / "runs")).mean.items():
        np.testing.assert_allclose(block, model.mean[name], atol=1e-6)
    for words in (
        ["prune"],
        ["transcribe", audio, "--samples", 2],
        ["export", "--output", "b.vinn"],
    ):
        assert "needs the posterior" in vinn(words[0], file, *words[1:]).err
    with pytest.raises(ValueError, match="sigma needs the posterior"):
        _ = model.sigma


def test_the_ngram_goes_along_and_without_the_corpus_a_default_is_used(vinn, tmp_path):
    manifest = write_corpus(tmp_path / "corpus")
    words = ["data=manifest", f"data.path={manifest}", "model.size=8", "trainer.max_epochs=1"]
    vinn(
        "train",
        *words,
        "posterior=ivon",
        "optimizer.lr=0.0514",
        "decoding.method=beam",
        "runs_dir=runs",
    )
    run = only_run(tmp_path / "runs")
    shutil.rmtree(manifest.parent)
    assert "a safe default is used" in vinn("export", run, "--output", "with.vinn").err
    vinn("export", run, "--output", "without.vinn", "--no-ngram")
    ours, theirs = (
        vinn_file.ExportedFile(tmp_path / "with.vinn").read_model(),
        RunFolder(run).read_model(),
    )
    assert (ours.values["ngram"] == theirs.values["ngram"]).all()
    audio = write_audio(tmp_path / "one.wav", speak("cab"))
    assert (
        vinn("transcribe", "with.vinn", audio).status
        == vinn("transcribe", "without.vinn", audio).status
        == 0
    )
    assert (
        "holds no 4-gram" in vinn("transcribe", "without.vinn", audio, "decoding.method=beam").err
    )
    assert vinn("export", run, "data.path=moved.tsv", "--output", "x.vinn").status == 1


def test_the_stored_file_opens_with_the_bits_that_it_had(vinn):
    expected = json.loads((STORED / "format1.json").read_text())
    weights = vinn_file.ExportedFile(FILE).read_model().values["weights"]
    assert hashlib.sha256(weights.tobytes()).hexdigest() == expected["weights"]
    for method, error in expected["errors"].items():
        found = vinn("evaluate", FILE, f"decoding.method={method}", "--format", "json").json()
        assert found["error"] == pytest.approx(error, abs=0.3)


@given(st.integers(0, 2**20), st.integers(1, 255), st.sampled_from(["cut", "flip", "insert"]))
@settings(max_examples=200)
def test_any_damage_gets_one_line(tmp_path, place, byte, kind):
    content = FILE.read_bytes()
    place %= len(content) if place % 2 else 40
    before, after = content[:place], content[place:]
    flipped = bytes([after[0] ^ byte]) + after[1:]
    rest = {"cut": b"", "flip": flipped, "insert": bytes([byte]) + after}[kind]
    (tmp_path / "a.vinn").write_bytes(before + rest)
    with pytest.raises(
        ValueError, match=r"^[^\n]*(truncated or altered|newer vinn|nor a .vinn)[^\n]*$"
    ):
        vinn_cli.load(tmp_path / "a.vinn")


@given(st.integers(0, 2**20), st.integers(1, 255))
def test_damage_under_a_right_checksum_is_no_crash(vinn, tmp_path, place, byte):
    body = bytearray(FILE.read_bytes()[HEAD:])
    body[place % len(body)] ^= byte
    (tmp_path / "a.vinn").write_bytes(resealed(bytes(body)))
    outcome = vinn("transcribe", "a.vinn", write_audio(tmp_path / "one.wav", speak("a")))
    assert outcome.status == 0 or (outcome.err.count("\n") == 1 and "a.vinn" in outcome.err)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header["shapes"].append([9000, 9000]), "claims 81,0"),
        (lambda header, _: header["settings"]["model"].update(size=3400), "does not match"),
        (lambda _, arrays: arrays.update(junk=np.zeros(10**7, np.uint8)), "unpacks to more"),
        (lambda header, _: header.update(alphabet=["a"]), "n-gram"),
        (
            lambda header, _: header["settings"].update(
                model={"name": "x", "_target_": "os.abort"}
            ),
            "trust-code",
        ),
    ],
)
def test_a_header_that_lies_is_refused_before_memory_is_taken(tmp_path, change, message):
    (tmp_path / "a.vinn").write_bytes(rebuilt(change))
    tracemalloc.start()
    with pytest.raises(ValueError, match=message):
        vinn_cli.load(tmp_path / "a.vinn")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_a_newer_file_and_a_wrong_ending_are_named(vinn, trained, tmp_path):
    (tmp_path / "a.vinn").write_bytes(b"VINN\x04" + FILE.read_bytes()[5:])
    assert "format 4, from a newer vinn" in vinn("evaluate", "a.vinn").err
    assert "ends in .vinn or .onnx" in vinn("export", trained["gauss"], "--output", "a.pt").err


def test_the_packaged_weights_are_the_same_from_a_cache_even_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("VINN_CACHE_DIR", str(tmp_path))
    decoded = open_stored("english-small").read_model().values["weights"]
    kept = tmp_path / "models/decoded/weights"
    for content in (whole := kept.read_bytes(), whole[:-1] + b"?"):
        kept.write_bytes(content)
        assert np.array_equal(open_stored("english-small").read_model().values["weights"], decoded)


def test_a_file_of_format_2_opens_and_says_when_it_cannot_tell(vinn, manifest):
    stored = STORED / "format2.vinn"
    figures = vinn("evaluate", stored, "--format", "json").json()
    assert figures["trained_on"] == 0 and figures["utterances"] > 40
    other = vinn("evaluate", stored, "data=manifest", f"data.path={manifest}", "--format", "json")
    assert "cannot tell" in other.err and other.json()["trained_on"] is None
