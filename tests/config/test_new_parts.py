"""The steps of the manual's page on development, taken in a copy of the package."""

import os
import re
import shutil
import subprocess

from helpers import ROOT, VINN, manual_page, only_run, read_history, save_listings, small_run


def add_to_schema(file, name, union):
    page = manual_page("development.md").read_text()
    entry = re.search(rf"```python\n(class {name}.*?)```", page, re.S)[1]
    file.write_text(file.read_text().replace(f"{union} = ", f"{entry}\n\n{union} = {name} | ", 1))


def test_a_network_and_features_each_need_a_file_its_yaml_and_a_schema_entry(manifest, tmp_path):
    for folder in ("vinn_cli", "conf"):
        unneeded = shutil.ignore_patterns("models", "prompts", "*.tsv")
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=unneeded)
    save_listings("development.md", tmp_path)
    add_to_schema(tmp_path / "vinn_cli/config/model.py", "WindowConfig", "BuiltInModelConfig")
    add_to_schema(tmp_path / "vinn_cli/config/features.py", "BandsConfig", "BuiltInFeaturesConfig")
    words = [word for word in small_run(manifest, "runs") if word != "model.size=8"]
    command = [*VINN, "train", *words, "model=window", "features=bands", "trainer.kernels=plain"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    first, *_, last = read_history(only_run(tmp_path / "runs"))
    assert float(last["valid_loss"]) < float(first["valid_loss"])
