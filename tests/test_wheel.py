import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder
from helpers import ROOT


def test_the_wheel_holds_its_configs_its_models_and_a_small_credited_corpus(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    assert Path(wheel).stat().st_size < 12_000_000
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    prompts = tmp_path / "site/vinn_cli/assets/prompts"
    assert "Allison Smith" in (prompts / "LICENSE").read_text()
    program = f"""
from vinn_cli import main
from vinn_cli.config.defaults import CONF_DIR
from vinn_cli.runs import packaged, vinn_file
for path in packaged.MODELS.values():
    assert path.is_relative_to({str(tmp_path)!r}) and vinn_file.open_stored(path).read_model()
assert CONF_DIR.is_relative_to({str(tmp_path)!r})
raise SystemExit(main.main(["prepare", "row=l1", "--format", "csv"]))
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    assert [line.split(",")[1] for line in done.stdout.splitlines()[1:]] == ["395", "47", "55"]
