import gc
import os
from collections import defaultdict

import pytest
import torch
from helpers import QUICK_TIER, Outcome, only_run, small_run, write_corpus, write_whisper
from hypothesis import HealthCheck, settings

from vinn_cli.backends.cpu.jit import compiler
from vinn_cli.compose.groups import Groups
from vinn_cli.main import main
from vinn_cli.utils.garbage_collection import collect_rarely

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)
collect_rarely()
os.environ["OMP_NUM_THREADS"] = "1"  # for the processes that tests start
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it once, as it is imported


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(QUICK_TIER):
            item.add_marker("quick")


def pytest_collection_finish():
    gc.freeze()  # so that no collection looks again at all that has been imported


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base  # kernels compile once
    os.environ["VINN_CACHE_DIR"] = str(shared / "cache")


@pytest.fixture(scope="session", autouse=True)
def shared_compositions():
    """Hydra takes half of a small command's time, so compose the same files only once."""
    compositions, initialise = defaultdict(dict), Groups.__init__

    def sharing(self, config_dir=None):
        initialise(self, config_dir)
        files = sorted(config_dir.rglob("*.yaml")) if config_dir else []
        contents = tuple((file.relative_to(config_dir), file.read_bytes()) for file in files)
        self._composed = compositions[contents]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Groups, "__init__", sharing)
        yield


@pytest.fixture(autouse=True)
def seeded_and_elsewhere(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["own", "other"])
def each_processor(request, monkeypatch):
    """Kernels are shaped for the processor, so one machine would otherwise test only its own."""
    if request.param == "other":
        own = compiler.target()
        # On a narrower processor, LLVM splits vectors of AVX-512's shape.
        widened = own._replace(lanes=16, registers=32)
        other = compiler.AVX2 if own == widened else widened
        monkeypatch.setattr(compiler, "target", lambda: other)


@pytest.fixture
def vinn(capsys):
    def run(*words):
        capsys.readouterr()
        return Outcome(main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def whisper(tmp_path_factory):
    write_whisper(folder := tmp_path_factory.mktemp("whisper") / "tiny, (random)")
    return folder


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache of Hugging Face's, and no network."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return tmp_path / "hub"


@pytest.fixture
def train(vinn, manifest, tmp_path):
    """Train on the tones, into `runs` unless told otherwise."""
    return lambda *words, runs="runs": vinn("train", *small_run(manifest, tmp_path / runs), *words)


@pytest.fixture(scope="session")
def trained(manifest, tmp_path_factory, private_cache):
    """Runs that have learned the tones, by posterior. Tests must not change them."""
    folders = {}
    for name, prior in {"gauss": "gauss", "delta": "uniform", "spike_slab": "spike_slab"}.items():
        runs = tmp_path_factory.mktemp(name)
        length = ["trainer.max_epochs=30", "trainer.schedule_epochs=30", "optimizer.lr=0.03"]
        words = [*small_run(manifest, runs), *length, f"posterior={name}", f"prior={prior}"]
        assert main(["train", *words]) == 0
        folders[name] = only_run(runs)
    return folders
