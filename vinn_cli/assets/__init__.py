"""The files that ship with the package: trained models, the bundled corpus and dictionaries."""

from pathlib import Path

ASSETS_DIR = Path(__file__).parent
