"""Run the trials behind the modern protocol's defaults, and print each search's chosen value.

Usage: python -m recipes.tune {modern,whisper} [--an4 DIR] [--librispeech DIR]
           [--speechocean MANIFEST] [--only PATTERN]

`modern` tunes on filterbanks, and `whisper` on the encoder's features. recipes/trials.py lists the
trials. Each records only its validation error, in results/NAME-tuning.csv. A recorded trial is not
run again, and needs no corpus; delete its line to repeat it.
"""

import argparse
import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path

import joblib

from recipes.adapting.corpora import shortened
from recipes.trials import MINUTES, STUDIES, Search, Study, Trial
from vinn_cli.compose.overrides import resolve
from vinn_cli.config.base import Flat
from vinn_cli.sweeps.jobs import Job
from vinn_cli.utils.files import locked, replace_file
from vinn_cli.utils.spreadsheet import table_text

Corpora = dict[str, Flat]  # the overrides that choose each corpus that is at hand


def recorded(study: Study) -> dict[Trial, str]:
    """Return each recorded trial's validation error, as the CSV file has it."""
    lines = study.output.read_text().splitlines()[1:] if study.output.exists() else []
    return {study.trial_type(*cells): error for *cells, error in csv.reader(lines)}


def data_overrides(corpus: str, corpora: Corpora, runs_dir: Path) -> Flat:
    """Return the overrides that choose a corpus. A short corpus's manifest is written first."""
    whole = corpus.partition("-")[0]
    if whole not in corpora:
        raise SystemExit(f"a trial needs the corpus {whole}; see `python -m recipes.tune --help`")
    if corpus == whole:
        return corpora[whole]
    manifest = runs_dir / f"{corpus}.tsv"
    with locked(runs_dir):
        if not manifest.exists():
            replace_file(manifest, table_text(shortened(corpora[whole], MINUTES[whole]), "\t"))
    return {"data": "manifest", "data.path": str(manifest)}


def train(study: Study, trial: Trial, corpora: Corpora) -> str:
    """Return the trial's validation error, or "failed" if its settings make training fail."""
    values = trial.overrides() | data_overrides(trial.corpus, corpora, study.runs_dir)
    settings = resolve(values | {"runs_dir": str(study.runs_dir)})
    result, text, blames_settings = Job(" ".join(trial), settings, tuple(values), "").run()
    if not (result or blames_settings):
        raise SystemExit(text)
    return f"{result.valid_error:.2f}" if result else "failed"


def record(study: Study, trial: Trial, error: str) -> None:
    with locked(study.runs_dir, quietly=True):  # other trials may be ending in other processes
        errors = recorded(study) | {trial: error}
        # Parallel trials end in no fixed order.
        trials = sorted(errors) if study.in_parallel else list(errors)
        lines = [one._asdict() | {"valid_error": errors[one]} for one in trials]
        replace_file(study.output, table_text(lines, ","))


def valid_error(study: Study, trial: Trial, corpora: Corpora) -> float:
    """Return the trial's validation error, and train it first unless it is recorded."""
    if trial not in recorded(study):
        record(study, trial, train(study, trial, corpora))
    text = recorded(study)[trial]
    return math.inf if text == "failed" else float(text)


def chosen_value(study: Study, search: Search, corpora: Corpora) -> str:
    """Return the search's best value, or its first one if the best gains too little."""
    errors = search.errors(lambda value: valid_error(study, study.trial_of(search, value), corpora))
    first, best = search.value(0), min(errors, key=errors.__getitem__)
    return best if round(errors[first] - errors[best], 2) > study.least_gain else first


def corpora_of(an4: str | None, librispeech: str | None, speechocean: str | None) -> Corpora:
    corpora: Corpora = {"prompts": {"data": "prompts"}, "minilibri": {"data": "minilibri"}}
    if librispeech:
        corpora["minilibri"] = {"data": "minilibri", "data.root": librispeech}
    if an4:
        corpora["an4"] = {"data": "an4", "data.root": an4}
    if speechocean:
        corpora["speechocean762"] = {"data": "manifest", "data.path": speechocean}
    return corpora


def main(words: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--an4", metavar="DIR", help="the folder of AN4")
    parser.add_argument("--librispeech", metavar="DIR", help="minilibri is otherwise downloaded")
    parser.add_argument("--speechocean", metavar="MANIFEST", help="a manifest of speechocean762")
    parser.add_argument(
        "--only", metavar="PATTERN", default="", help="a regular expression that selects trials"
    )
    arguments = parser.parse_args(words)
    study = STUDIES[arguments.study]
    corpora = corpora_of(arguments.an4, arguments.librispeech, arguments.speechocean)

    def is_selected(trial: Trial) -> bool:
        return bool(re.search(arguments.only, " ".join(trial)))

    parallel = joblib.Parallel(n_jobs=-1 if study.in_parallel else 1, batch_size=1)
    trials = filter(is_selected, study.trials)
    parallel(joblib.delayed(valid_error)(study, trial, corpora) for trial in trials)
    searches = [one for one in study.searches if is_selected(study.trial_of(one, one.value(0)))]
    values = parallel(joblib.delayed(chosen_value)(study, one, corpora) for one in searches)
    for search, value in zip(searches, values, strict=True):
        print(f"{search.corpus}: row={search.row} {search.key}={value} {search.network}".strip())


if __name__ == "__main__":
    main()
