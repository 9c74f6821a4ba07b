"""Score a folder's finished runs on held-out and on foreign speech, and save the missing scorings.

It does what `vinn evaluate --save` does, in one process, so that all runs share the features.

Usage: python -m recipes.uncertainty.score RUNS_DIR SPEECHOCEAN_MANIFEST TUSOM_DIR [data.root=DIR]
"""

import sys
from collections import defaultdict
from pathlib import Path

import yaml

from vinn_cli.compose.evaluation_overrides import parse_evaluation_overrides
from vinn_cli.compose.overrides import amend
from vinn_cli.evaluation.scorer import Scorer
from vinn_cli.evaluation.stored_run import StoredRun
from vinn_cli.reporting.loading import Run, load_runs
from vinn_cli.utils.console import set_up_logging
from vinn_cli.utils.files import write_output
from vinn_cli.utils.spreadsheet import table_text

SEEDS, DRAWS = 3, 16
SCORINGS = ("test_clean", "noise10", "speechocean762", "tusom2021")
BY_THE_MEAN = "-mean"  # the suffix of a scoring without draws


def tusom_manifest(folder: Path, output: Path) -> Path:
    """Write a manifest of the test words in Tusom2021's `data` folder, without their tones.

    Its paths are relative, through a link, because they name the utterances in published scorings.
    """
    words = yaml.safe_load((folder / "test.yml").read_bytes())
    rows = [{"path": f"wav/{name}", "text": word["no_tones"]} for name, word in words.items()]
    write_output(manifest := output / "test.tsv", table_text(rows, "\t"))
    (output / "wav").unlink(missing_ok=True)
    (output / "wav").symlink_to((folder / "wav").resolve())
    return manifest


def score_all(runs: list[Run], name: str, words: list[str]) -> None:
    """Score each run and each method's ensemble, by draws and by the mean weights."""
    condition, _, overrides = parse_evaluation_overrides(words)
    scorer, by_row = Scorer(condition), defaultdict(list)
    for folder, result in runs:
        settings = amend(folder.read_settings(), overrides)
        by_row[result.row].append(StoredRun(folder, settings, trusted=False))
    for row, seeds in by_row.items():
        for saved_as, samples in ((name, DRAWS), (name + BY_THE_MEAN, None)):
            if len(seeds) == SEEDS:
                scorer.score(seeds, saved_as, samples, members_follow=True)
            for run in seeds:
                scorer.score([run], saved_as, samples)
        print(name, row, flush=True)


def main(runs_dir: str, speechocean: str, tusom: str, *root: str) -> None:
    set_up_logging()
    runs = [run for run in load_runs(Path(runs_dir)) if run.result.status == "finished"]
    tusom_words = tusom_manifest(Path(tusom), Path(runs_dir).parent / ".tusom2021")
    each_ones_words = (
        ["data=test_clean", *root],
        ["condition=noise", "condition.snr=10", *root],
        ["data=manifest", f"data.path={speechocean}", "data.title=speechocean762"],
        ["data=manifest", f"data.path={tusom_words}", "data.units=ipa", "data.title=Tusom2021"],
    )
    for name, words in zip(SCORINGS, each_ones_words, strict=True):
        score_all(runs, name, words)


if __name__ == "__main__":
    main(*sys.argv[1:])
