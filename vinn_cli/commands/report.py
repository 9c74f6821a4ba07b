"""Print one table for each corpus, model and protocol, beside the paper's TIMIT figures.

examples:
  vinn report
  vinn report --best
  vinn report RUNS_DIR --format latex --plots figures --plot-format pdf
"""

import argparse
import logging

from vinn_cli.commands.arguments import add_format, add_plots
from vinn_cli.reporting.printing import print_records
from vinn_cli.resolving.words import absolute
from vinn_cli.shipped import shipped

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = shipped("config")["runs_dir"]
    parser.add_argument(
        "runs_dir", nargs="?", default=default, metavar="RUNS_DIR", help=f"default: {default}"
    )
    parser.add_argument(
        "--best", action="store_true", help="keep each method's variant of least validation error"
    )
    add_format(parser)
    add_plots(parser, "the figures")


def run(arguments: argparse.Namespace) -> None:
    from vinn_cli.reporting.choosing import best_variants, lacks_validation
    from vinn_cli.reporting.comparison import compare
    from vinn_cli.reporting.loading import load_runs
    from vinn_cli.reporting.presentation import as_tables, flat_table

    # `vinn train` takes the same folder as runs_dir=DIR.
    folder = absolute(arguments.runs_dir.removeprefix("runs_dir="))
    comparisons = compare(load_runs(folder))
    if not comparisons:
        log.info(
            "No runs in %s. Make one with `vinn train posterior=gauss prior=gauss`, "
            "or all ten with `vinn train -m 'row=glob(*)'`.",
            folder,
        )
    if arguments.best:
        comparisons = [best_variants(comparison) for comparison in comparisons]
        lines = [line for comparison in comparisons for line in comparison.lines]
        for name in dict.fromkeys(line.method.name for line in filter(lacks_validation, lines)):
            log.warning(
                "%s has runs with no validation set: none of them is chosen or left out", name
            )
    for_programs = arguments.format in ("csv", "json")
    tables = [flat_table(comparisons)] if for_programs else as_tables(comparisons, arguments.best)
    print_records(tables, arguments.format)
    if arguments.plots and comparisons:
        from vinn_cli.reporting.figures.report import draw_all

        draw_all(comparisons, absolute(arguments.plots), arguments.plot_format)
