"""Score finished runs again: on another corpus, under a condition, or as an ensemble.

examples:
  vinn evaluate RUN --samples 16 --output utterances.tsv
  vinn evaluate RUN data=manifest data.path=FILE data.map=FILE
  vinn evaluate RUNS_DIR data=test_clean --save test_clean
  vinn evaluate RUNS_DIR condition=noise condition.snr=10 --save noise10
  vinn evaluate RUN RUN RUN --ensemble
  vinn evaluate RUNS_DIR --samples 16 --seed-ensembles --save clean
"""

import argparse
import logging
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from vinn_cli.commands.arguments import (
    add_force,
    add_format,
    add_plots,
    add_samples,
    add_trust,
    check_output,
    gallery_for,
    groups_of,
    on_free_cores,
    open_named,
    split_overrides,
)
from vinn_cli.commands.evaluate_output import caption_of, print_many, print_one
from vinn_cli.compose.evaluation_overrides import EvaluationOverrides, parse_evaluation_overrides
from vinn_cli.compose.groups import Groups
from vinn_cli.data.corpus import SPLITS
from vinn_cli.evaluation.stored_run import StoredRun
from vinn_cli.runs.folder import RunFolder, is_a_run, run_folders
from vinn_cli.runs.identity import short_digest
from vinn_cli.runs.packaged import MODELS, packaged_model
from vinn_cli.runs.scorings import checked_name
from vinn_cli.utils.console import progress
from vinn_cli.utils.errors import UserError, explain, listed
from vinn_cli.utils.files import absolute
from vinn_cli.utils.replacing import Found, on_record, write_on_record
from vinn_cli.utils.spreadsheet import table_text

if TYPE_CHECKING:
    from vinn_cli.evaluation.scorer import Scorer

log = logging.getLogger(__name__)

# This allows any encoding and any separator, as a spreadsheet may have saved the file again.
_HEADER = re.compile(rb"labels\W+errors\W+substitutions")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="+",
        metavar="RUN",
        help="runs or folders of them, and key=value for another corpus, condition or decoder",
    )
    add_trust(parser)
    parser.add_argument(
        "--split",
        choices=[*SPLITS, "all"],
        help="the split to score (default: test, or all of a new manifest that has no splits)",
    )
    add_samples(parser)
    together = parser.add_mutually_exclusive_group()
    together.add_argument("--ensemble", action="store_true", help="score the runs as one model")
    together.add_argument(
        "--seed-ensembles",
        action="store_true",
        help="score each run, and also each method's seeds as one model",
    )
    parser.add_argument("--output", metavar="FILE", help="write each utterance's result as TSV")
    parser.add_argument(
        "--save",
        metavar="NAME",
        type=checked_name,
        help="save the evaluation in each run's folder, for `vinn report --scored`",
    )
    add_format(parser)
    add_plots(parser, "the reliability diagram, and risk against coverage,")
    add_force(
        parser, "an output or a saved evaluation that is for other input, or has been changed"
    )


def run(arguments: argparse.Namespace) -> None:
    first, *others = arguments.words
    overrides, other_runs = split_overrides(others)
    names = [name for word in [first, *other_runs] for name in _runs_in(word)]
    words = parse_evaluation_overrides(overrides)
    opened = partial(_opened, arguments, words.others, groups_of(arguments))
    if arguments.ensemble or (names == [first] and not arguments.seed_ensembles):
        _score_as_one(arguments, words, [opened(name) for name in names])
    elif arguments.output or arguments.plots:
        raise UserError("--output and --plots are for one run; --save NAME keeps each run's lines")
    else:
        _score_each(arguments, words, list(dict.fromkeys(names)), opened)


def _runs_in(word: str) -> list[str]:
    folder = absolute(word)
    if not folder.is_dir() or is_a_run(folder):
        return [word]
    runs = list(run_folders(folder))
    if not runs:
        packaged_model(word)  # explains a folder that has a model's name
        raise UserError(f"{folder} is not a run folder, and holds none")
    unfinished = [run for run in runs if run.is_unfinished()]
    if unfinished == runs:
        raise UserError(f"none of the {len(runs)} run(s) in {folder} has finished")
    if unfinished:
        log.info("Left out %d run(s) that failed or have not finished", len(unfinished))
    return [str(Path(word, run.path.relative_to(folder))) for run in runs if run not in unfinished]


def _opened(
    arguments: argparse.Namespace, overrides: list[str], groups: Groups, name: str
) -> StoredRun:
    stored = open_named(name, overrides, groups, arguments.trust_code)
    for key, value in stored.settings.data:
        if value == Path():
            raise UserError(f"a .vinn file holds no path to its corpus: add data.{key}=PATH")
    is_users_folder = (
        isinstance(stored.source, RunFolder) and stored.source.path != MODELS["english"]
    )
    if arguments.save and not is_users_folder:
        raise UserError(f"--save keeps a scoring in a run's folder, and {name} is none of yours")
    return stored._replace(settings=on_free_cores(stored.settings, overrides))


def _scorer(arguments: argparse.Namespace, words: EvaluationOverrides) -> "Scorer":
    from vinn_cli.evaluation.scorer import Scorer
    from vinn_cli.phones.phone_map import PhoneTable

    table = PhoneTable(words.phone_table) if words.phone_table else None
    return Scorer(words.condition, arguments.split, table, arguments.force)


def _score_as_one(
    arguments: argparse.Namespace, words: EvaluationOverrides, runs: list[StoredRun]
) -> None:
    # Two commands have the same input if they evaluate the same runs in the same way.
    settings = [run.settings.model_dump_json(include={"data", "decoding"}) for run in runs]
    spec = [words.condition.model_dump_json(), str(words.phone_table), arguments.split]
    run_ids = sorted(run.source.run_id() for run in runs)
    source = short_digest([run_ids, sorted(settings), spec, arguments.samples])
    for stored in runs if arguments.output else []:
        examine = partial(_examine_output, source)
        check_output(absolute(arguments.output), stored.source, examine, arguments.force)
    if arguments.samples and len(runs) == 1:
        with runs[0].loaded() as loaded:
            loaded.models(arguments.samples)  # refuses a run that has no draws
    scorer = _scorer(arguments, words)
    result = scorer.score(runs, arguments.save, arguments.samples, afresh=bool(arguments.output))
    print_one(result, len(runs), arguments.format)
    if arguments.output and result.utterances:
        lines = table_text(result.utterances, "\t").encode(errors="backslashreplace")
        write_on_record(absolute(arguments.output), lines, source)
    if arguments.plots:
        from vinn_cli.reporting.figures import coverage, diagnostics

        scoring, caption = result.scoring, caption_of(result.scoring)
        assert scoring.utterances
        with gallery_for(arguments, source) as gallery:
            gallery.save("reliability", caption, diagnostics.reliability(scoring.reliability))
            curve = coverage.Curve("this run", [scoring.utterances])
            gallery.save("risk-coverage", caption, coverage.risk_against_coverage([curve]))


def _score_each(
    arguments: argparse.Namespace,
    words: EvaluationOverrides,
    names: list[str],
    opened: Callable[[str], StoredRun],
) -> None:
    scorer, results, failures = _scorer(arguments, words), {}, defaultdict(list)
    groups = _seed_groups(names) if arguments.seed_ensembles else []
    jobs: list[tuple[str, ...]] = []
    for name in names:
        # An ensemble comes before its runs, which then need no pass of their own.
        jobs += [group for group in groups if group[0] == name] + [(name,)]
    for number, job in enumerate(progress(jobs, "runs"), start=1):
        label = job[0] if len(job) == 1 else f"the ensemble of {job[0]} and its other seeds"
        try:
            runs = [opened(name) for name in job]
            result = scorer.score(
                runs, arguments.save, arguments.samples, members_follow=len(job) > 1
            )
        except (UserError, OSError) as error:
            failures[explain(error)].append(label)
            log.info("%d of %d: %s failed", number, len(jobs), label)
            continue
        state = "scored" if result.utterances else "was scored already"
        log.info("%d of %d: %s %s", number, len(jobs), label, state)
        results[job] = result._replace(utterances=None)
    print_many(results, arguments.format)
    if failures:
        reasons = [
            f"{labels[0] if len(labels) == 1 else f'{len(labels)} runs'}: {reason}"
            for reason, labels in failures.items()
        ]
        raise UserError(f"{len(jobs) - len(results)} run(s) not scored:{listed(reasons)}")


def _seed_groups(names: list[str]) -> list[tuple[str, ...]]:
    """Return the groups of runs that differ only in their seed, as the report's lines do."""
    from vinn_cli.reporting.comparison import compare
    from vinn_cli.reporting.loading import Run

    runs, name_of = [], {absolute(name): name for name in names}
    for folder in map(RunFolder, name_of):
        with suppress(UserError):  # a .vinn file has no seeds, and damage is reported in its turn
            runs.append(Run(folder, folder.finished_result()))
    lines = [line for comparison in compare(runs) for line in comparison.lines]
    groups = [[name_of[run.folder.path] for run in line.runs] for line in lines]
    if not (groups := [group for group in groups if len(group) > 1]):
        log.warning("--seed-ensembles: no two of these runs differ only in their seed")
    return [tuple(sorted(group, key=names.index)) for group in groups]


def _examine_output(source: str, path: Path) -> Found:
    with path.open("rb") as file:
        has_our_header = _HEADER.search(file.read(4096).replace(b"\0", b""))
    return on_record(path, source) if has_our_header else Found.OTHER_KIND
