"""Print one table for each corpus, model and protocol, beside the paper's TIMIT figures.

examples:
  vinn report
  vinn report RUNS_DIR --format latex --plots figures
"""

import argparse
import logging

import yaml

from vinn_cli.commands.arguments import add_format
from vinn_cli.commands.overrides import absolute
from vinn_cli.config import CONF_DIR
from vinn_cli.reporting.tables import print_records

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = yaml.safe_load((CONF_DIR / "config.yaml").read_text())["runs_dir"]
    parser.add_argument(
        "runs_dir", nargs="?", default=default, metavar="RUNS_DIR", help=f"default: {default}"
    )
    add_format(parser)
    parser.add_argument("--plots", metavar="DIR", help="also draw the figures, as PNG files")


def run(arguments: argparse.Namespace) -> None:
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
    for_programs = arguments.format in ("csv", "json")
    tables = [flat_table(comparisons)] if for_programs else as_tables(comparisons)
    print_records(tables, arguments.format)
    if arguments.plots and comparisons:
        from vinn_cli.reporting.figures import draw_all

        for path in draw_all(comparisons, absolute(arguments.plots)):
            log.info("Drew %s", path)
