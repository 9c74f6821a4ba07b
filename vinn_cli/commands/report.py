"""Print one table for each corpus, model and protocol, beside the paper's TIMIT figures.

examples:
  vinn report
  vinn report --best
  vinn report --against weight_noise --by speaker
  vinn report --scored clean,noise10,test_clean --metric ece
  vinn report --scored clean,noise10 --metric error,nll,ece,aurc,auroc --plots figures
  vinn report RUNS_DIR --format latex --plots figures --plot-format pdf
"""

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from vinn_cli.commands.arguments import add_force, add_format, add_plots, gallery_for
from vinn_cli.config.defaults import shipped
from vinn_cli.reporting.printing import print_records
from vinn_cli.reporting.scored.metrics import METRICS, metrics_in
from vinn_cli.runs.packaged import packaged_model
from vinn_cli.runs.scorings import checked_name
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.files import absolute

if TYPE_CHECKING:
    from vinn_cli.reporting.comparison import Comparison

log = logging.getLogger(__name__)

_FOR_PROGRAMS = ("csv", "json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = shipped("config")["runs_dir"]
    parser.add_argument(
        "runs_dir",
        nargs="?",
        default=default,
        metavar="RUNS_DIR",
        help=f"the folder of runs (default: {default})",
    )
    parser.add_argument(
        "--best",
        action="store_true",
        help="keep each method's variant with the lowest validation error",
    )
    parser.add_argument(
        "--against",
        metavar="ROW",
        help="compare with this row, however it was trained (default: maximum likelihood, "
        "where it was trained with the same settings)",
    )
    parser.add_argument("--by", choices=["speaker"], help="give a line for each test speaker")
    parser.add_argument(
        "--no-paper",
        action="store_true",
        help="leave out the paper's figures and its rows that were not run",
    )
    parser.add_argument(
        "--scored",
        metavar="A,B",
        help="give a column for each evaluation that `evaluate --save` kept",
    )
    parser.add_argument(
        "--metric",
        metavar="A,B",
        default="error",
        help=f"what to show of the saved evaluations: any of {', '.join(METRICS)}; several get a "
        "column each (default: error)",
    )
    add_format(parser)
    add_plots(parser, "the figures")
    add_force(parser, "figures of other runs, or those that have been changed")


def run(arguments: argparse.Namespace) -> None:
    from vinn_cli.reporting.choosing import against, best_variants, lacks_validation, without_paper
    from vinn_cli.reporting.comparison import compare
    from vinn_cli.reporting.loading import load_runs

    metrics = metrics_in(arguments.metric)
    # `vinn train` takes the same folder as runs_dir=DIR.
    folder = _folder_of(arguments.runs_dir.removeprefix("runs_dir="))
    comparisons = compare(load_runs(folder))
    if not comparisons:
        log.info(
            "No runs in %s. Make one with `vinn train posterior=gauss prior=gauss`, "
            'or all ten with `vinn train -m "row=glob(*)"`.',
            folder,
        )
    if arguments.best:
        comparisons = [best_variants(comparison) for comparison in comparisons]
        lines = [line for comparison in comparisons for line in comparison.lines]
        for name in dict.fromkeys(line.method.name for line in filter(lacks_validation, lines)):
            log.warning(
                "%s has runs with no validation set: none of them is chosen or left out", name
            )
    if arguments.against and comparisons:
        comparisons = against(comparisons, arguments.against)
    if arguments.no_paper:
        comparisons = [without_paper(comparison) for comparison in comparisons]
    if arguments.scored or metrics != ["error"]:
        _report_scorings(comparisons, metrics, arguments, folder)
    else:
        _report_results(comparisons, arguments, folder)


def _folder_of(name: str) -> Path:
    folder = absolute(name)
    if folder.exists():  # any folder may hold runs, whatever its name
        return folder
    packaged = packaged_model(name)
    if packaged and packaged.is_file():
        raise UserError(
            f"{name} is a packaged model without the record of its training, so it has no report; "
            f"`vinn evaluate {name} data=prompts` scores it"
        )
    return packaged or folder


def _scoring_names(
    comparisons: list["Comparison"], scored: str | None, metrics: list[str]
) -> list[str]:
    """Return the names that `--scored` gives, or else all that are saved."""
    from vinn_cli.reporting.scored.lines import saved_names

    typed = [checked_name(name.strip()) for name in scored.split(",")] if scored else []
    if "auroc" in metrics and len(set(typed)) < 2:
        raise UserError("auroc needs --scored A,B: it tells the speech of B from that of A")
    if not (names := list(dict.fromkeys(typed)) or saved_names(comparisons)):
        raise UserError("--metric needs --scored NAME, of a scoring that `evaluate --save` kept")
    return names


def _report_scorings(
    comparisons: list["Comparison"], metrics: list[str], arguments: argparse.Namespace, folder: Path
) -> None:
    from vinn_cli.reporting.scored import tables
    from vinn_cli.reporting.scored.lines import load_scored
    from vinn_cli.reporting.scored.records import measures_of

    names = _scoring_names(comparisons, arguments.scored, metrics)
    by_comparison = [measures_of(own, names[0]) for own in load_scored(comparisons, names)]
    measures = [one for own in by_comparison for one in own]
    if arguments.by:
        shown = [tables.speaker_table(one, metric) for one in measures for metric in metrics]
    elif arguments.format in _FOR_PROGRAMS:
        shown = [tables.records_table(one, metrics) for one in measures]
    elif len(metrics) > 1:
        shown = [table for one in measures for table in tables.tables_of_scoring(one, metrics)]
    else:
        shown = [table for own in by_comparison for table in tables.tables_of_metric(own, *metrics)]
    print_records(shown, arguments.format)
    if arguments.plots:
        from vinn_cli.reporting.figures.report import draw_scored

        draw_scored(comparisons, by_comparison, metrics, gallery_for(arguments, str(folder)))


def _report_results(
    comparisons: list["Comparison"], arguments: argparse.Namespace, folder: Path
) -> None:
    from vinn_cli.reporting.presentation import as_tables, speaker_table

    if arguments.by:
        tables = [table for table in map(speaker_table, comparisons) if table.records]
    else:
        for_programs = arguments.format in _FOR_PROGRAMS
        tables = [t for one in comparisons for t in as_tables(one, arguments.best, for_programs)]
    print_records(tables, arguments.format)
    if arguments.plots and comparisons:
        from vinn_cli.reporting.figures.report import draw_all

        draw_all(comparisons, gallery_for(arguments, str(folder)))
