"""Score a finished run again, or on another corpus. The run's folder is not changed.

examples:
  vinn evaluate RUN
  vinn evaluate RUN --samples 16 --output utterances.tsv
  vinn evaluate RUN decoding.method=prefix_search
  vinn evaluate RUN data=manifest data.path=FILE
"""

import argparse
import json
import re
from pathlib import Path

from vinn_cli.commands.arguments import (
    add_format,
    add_overrides,
    add_plots,
    add_run,
    add_samples,
    open_run,
)
from vinn_cli.commands.outputs import check_output
from vinn_cli.errors import UserError
from vinn_cli.files import absolute, write_output
from vinn_cli.reporting.printing import print_records
from vinn_cli.reporting.table import Column, Table
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.scorings import checked_name
from vinn_cli.speech.corpus import SPLITS
from vinn_cli.spreadsheet import table_text

_COLUMNS = [
    Column("utterances", "Utterances", "d"),
    Column("speakers", "Speakers", "d"),
    Column("labels", "Phones", "d"),
    Column("error", "Error", ".2f"),
    Column("substitutions", "Substitutions", "d"),
    Column("deletions", "Deletions", "d"),
    Column("insertions", "Insertions", "d"),
    Column("nll", "Nats a phone", ".3f"),
    Column("ece", "Calibration error", ".3f"),
]
_CONFIDENCE_COLUMNS = [
    Column("confidence_correlation", "Spearman, confidence against error", ".2f"),
    Column("confident_half_error", "Error, surer half", ".2f"),
    Column("doubtful_half_error", "Error, other half", ".2f"),
]
_HEADER = re.compile(
    rb"id\tlabels\terrors\tsubstitutions\tdeletions\tinsertions\treference\thypothesis"
    rb"(\tconfidence)?(\tspeaker)?\n"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_overrides(parser, "another corpus, decoder or device")
    parser.add_argument(
        "--split",
        choices=[*SPLITS, "all"],
        help="default: test, or all of a new manifest that has no splits",
    )
    add_samples(parser)
    parser.add_argument("--output", metavar="FILE", help="write each utterance's result as TSV")
    parser.add_argument(
        "--save", metavar="NAME", type=checked_name, help="keep it in the run's folder"
    )
    add_format(parser)
    add_plots(parser, "the reliability diagram")


def _is_a_scoring(path: Path) -> bool:
    """One to which a person has added a column is theirs."""
    with path.open("rb") as file:
        return _HEADER.fullmatch(file.readline(1000)) is not None


def run(arguments: argparse.Namespace) -> None:
    stored = open_run(arguments, arguments.overrides)
    for key, value in stored.settings.data:
        if value == Path():
            raise UserError(f"a .vinn file holds no path to its corpus: add data.{key}=PATH")
    if arguments.output:
        check_output(absolute(arguments.output), stored.source, "a scoring", _is_a_scoring)

    from vinn_cli.experiments.assessment import assess
    from vinn_cli.speech.prepared import read_examples

    settings, source = stored.settings, stored.source
    with stored.loaded() as loaded:
        corpus = read_examples(settings.data, settings.features, settings.trainer.device)
        figures, bins, rows = assessment = assess(
            loaded, source, corpus, arguments.split, arguments.samples
        )
    if arguments.save and isinstance(source, RunFolder):
        assessment.save(source, source.read_result(), arguments.save, settings)
    caption, columns = f"{figures['corpus']}, {figures['split']} set", _COLUMNS
    if figures["trained_on"]:
        caption += f", with {figures['trained_on']} utterance(s) that the model has trained on"
    if figures["nll_share"] < 1:
        columns = [*columns, Column("nll_share", "Phones that the nats cover", ".1%")]
    if arguments.samples:
        caption, columns = f"{caption}, {arguments.samples} draws", columns + _CONFIDENCE_COLUMNS
    if arguments.format == "json":
        reliability = [one_bin._asdict() for one_bin in bins]
        print(json.dumps(figures | {"reliability": reliability}, indent=1, allow_nan=False))
    else:
        print_records([Table(caption, columns, [figures])], arguments.format)
    if arguments.output:
        write_output(absolute(arguments.output), table_text(rows, "\t"))
    if arguments.plots:
        from vinn_cli.reporting.figures import diagnostics, style

        with style.Gallery(absolute(arguments.plots), arguments.plot_format) as gallery:
            gallery.save("reliability", caption, diagnostics.reliability(bins))
