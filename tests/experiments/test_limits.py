"""Settings that are each within their limit, on a machine that is not large."""

import subprocess
import sys
from contextlib import nullcontext

import pytest
from helpers import VINN, small_run

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.compose.overrides import resolve
from vinn_cli.experiments import memory
from vinn_cli.features import cache
from vinn_cli.networks.sequence import SequenceNetwork
from vinn_cli.utils.errors import Infeasible

WIDE = "features=spectrogram features.window=8192 features.hop=128 features.stack=128"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("model.size=3400", "weights: lower the network's size"),
        (WIDE, "the cap on this process"),
        ("trainer.threads=1024 trainer.batch_size=100000", None),
    ],
)
def test_under_a_cap_a_run_trains_or_is_refused_in_one_line(manifest, tmp_path, words, cause):
    capped = ["sh", "-c", 'ulimit -d 4000000 && exec "$@"', "sh", *VINN, "train"]
    command = [*capped, *small_run(manifest, tmp_path), *words.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == bool(cause), done.stderr
    assert cause is None or (cause in done.stderr and done.stderr.count("\n") == 1)


def test_the_longest_batch_counts(train, monkeypatch):
    monkeypatch.setattr(memory, "_limits", lambda: [(900_000, "this machine")])
    assert "frames: lower trainer.batch_size" in train("trainer.batch_size=24").err
    assert train("trainer.batch_size=1").status == 0


@pytest.mark.parametrize("is_fast", [True, False])
def test_bfloat16_needs_more_memory_only_where_it_is_used(monkeypatch, is_fast):
    monkeypatch.setattr(compiler, "has_fast_bfloat16", lambda: is_fast)
    monkeypatch.setattr(memory, "_limits", lambda: [(10**9, "this machine")])
    settings = resolve({"trainer.precision": "bfloat16"})
    network = SequenceNetwork("lstm", 40, 40, 64, 1, True)
    room = memory.room_for(settings, network, 40, [100_000])  # 0.65 GB in float32
    with pytest.raises(Infeasible) if is_fast else nullcontext(), room:
        pass


def test_windows_of_millions_of_frames_are_not_padded_to(vinn, manifest):
    words = ["model=mdlstm", "model.windows=[[128,4],[128,4],[128,4]]"]
    outcome = vinn("train", "data=manifest", f"data.path={manifest}", *words)
    assert "more phones than the network has output frames" in outcome.err


def test_mdlstm_takes_one_spectrum(vinn, manifest, tmp_path):
    words = ["train", "data=manifest", f"data.path={manifest}", "runs_dir=runs", "features=fbank"]
    words += ["model=mdlstm", "model.cells=[2]", "model.tanh_sizes=[]", "model.windows=[[1,23]]"]
    assert "add features.stack=1" in vinn(*words).err and not (tmp_path / "runs").exists()


def test_clearing_the_cache_waits_for_a_job_that_is_filling_it(
    vinn, manifest, tmp_path, monkeypatch
):
    monkeypatch.setenv("VINN_CACHE_DIR", str(tmp_path / "cache"))
    compute, clearing = cache.compute_features, []

    def clear_meanwhile(*arguments):
        if not clearing:
            clearing.append(subprocess.Popen([*VINN, "cache", "--clear"], stderr=subprocess.PIPE))
            assert b"Waiting" in clearing[0].stderr.readline()
        return compute(*arguments)

    monkeypatch.setattr(cache, "compute_features", clear_meanwhile)
    assert vinn("prepare", "data=manifest", f"data.path={manifest}").status == 0
    assert clearing[0].wait() == 0
    assert vinn("cache", "--format", "json").json() == []
