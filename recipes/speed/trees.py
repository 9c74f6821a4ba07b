"""The working tree, and a release's unpacked beside it."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

RELEASE = "4ee801a"
WORKING_TREE = Path(__file__).parents[2]


def unpacked(commit: str) -> Path:
    """Inside the environment, where its compiled kernels stay too."""
    folder = Path(sys.prefix) / "releases" / commit
    if not folder.is_dir():
        content = subprocess.check_output(["git", "archive", commit], cwd=WORKING_TREE)
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            archive.extractall(folder, filter="data")
    return folder


def environment(tree: Path) -> dict[str, str]:
    """In which Python imports that tree's packages."""
    return os.environ | {"PYTHONPATH": str(tree), "PYTHONSAFEPATH": "1"}
