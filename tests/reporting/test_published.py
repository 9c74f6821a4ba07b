"""The commands that the README credits with its figures train those figures' runs."""

import itertools
import re
import shlex
import shutil
import subprocess

import pytest
from helpers import ROOT, read_result

from vinn_cli.resolving.words import expand

HEADLINE = {"maximum_likelihood", "weight_noise", "adaptive_weight_noise"}


def planned_by(target):
    dry_run = ["make", "--dry-run", "--old-file=.venv/installed", target]
    lines = subprocess.run(dry_run, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    planned = set()
    for words in map(shlex.split, lines.splitlines()):
        if swept := [word for word in words if re.match("(row|seed)=", word)]:
            planned |= {(job["row"], int(job["seed"])) for job in expand(swept, multirun=True)}
    return planned


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@pytest.mark.parametrize("target", ["paper", "modern", "whisper"])
def test_a_dry_run_lists_the_published_rows_and_seeds(target):
    results = [
        read_result(file.parent) for file in ROOT.glob(f"results/minilibri-{target}/*/result.json")
    ]
    published = {(result["row"], result["seed"]) for result in results}
    assert set(itertools.product(HEADLINE, range(3))) <= planned_by(target) <= published
    if target == "paper":  # the README cites its ten rows too
        assert planned_by(target) == published
