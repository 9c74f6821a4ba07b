"""Detecting edits to code that decides a result but that no fixed test input can check.

Each file's digest stands beside that of the package's own version, in source_edits.json.
"""

import functools
import hashlib
import json
import re
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
UNEDITED = Path(__file__).with_suffix(".json")
FEATURES = (
    "audio/resampling.py",
    "features/extractor.py",
    "features/spectral.py",
    "features/whisper/encoder.py",
)
TRAINING = (
    "networks/sequence.py",  # the initial weights
    "features/augmentation.py",
    "features/normalisation.py",
    "training/stopping.py",
    "variational/noise.py",
)


@functools.cache
def edits_to(files: tuple[str, ...]) -> dict[str, str]:
    """Return the digest of each of these files that is not the package's own."""
    unedited = json.loads(UNEDITED.read_bytes())
    return {file: digest for file in files if (digest := code_digest(file)) != unedited[file]}


def code_digest(file: str) -> str:
    """Return a digest that leaves out comments, docstrings and empty lines."""
    code = re.sub(r'(?s:""".*?""")|(^|\s)#.*', "", (_PACKAGE / file).read_text(encoding="utf-8"))
    lines = filter(None, map(str.rstrip, code.splitlines()))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]
