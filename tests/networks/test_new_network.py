"""The steps of docs/development/development.md, taken in a copy of the package."""

import os
import re
import shutil
import subprocess

from helpers import ROOT, VINN, only_run, read_history, save_listings, small_run


def test_a_network_needs_its_file_its_yaml_and_its_schema_entry(manifest, tmp_path):
    for folder in ("vinn_cli", "conf"):
        unneeded = shutil.ignore_patterns("models", "prompts", "*.tsv")
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=unneeded)
    save_listings("development.md", tmp_path)
    page, schema = (
        (ROOT / "docs/development/development.md").read_text(),
        tmp_path / "vinn_cli/config.py",
    )
    entry = re.search(r"```python\n(class WindowModel.*?)```", page, re.S)[1]
    text = schema.read_text().replace("class Prompts(", f"{entry}\n\nclass Prompts(")
    schema.write_text(text.replace("_Open[SequenceModel", "_Open[WindowModel | SequenceModel"))
    words = [word for word in small_run(manifest, "runs") if word != "model.size=8"]
    command = [*VINN, "train", *words, "model=window", "trainer.kernels=plain"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    first, *_, last = read_history(only_run(tmp_path / "runs"))
    assert float(last["valid_loss"]) < float(first["valid_loss"])
