"""Write a finished run as one file: a small .vinn for vinn itself, or .onnx for ONNX Runtime.

examples:
  vinn export RUN --output model.vinn
  vinn export RUN --output model.vinn --tolerance 1 --no-ngram
  vinn export RUN --output model.onnx
"""

import argparse
import math
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vinn_cli.commands.arguments import (
    StoredRun,
    add_format,
    add_overrides,
    add_run,
    number,
    open_run,
)
from vinn_cli.config import SequenceModel
from vinn_cli.errors import UserError
from vinn_cli.files import replace_file
from vinn_cli.reporting.printing import print_records
from vinn_cli.reporting.table import Column, Table
from vinn_cli.resolving.words import absolute
from vinn_cli.runs.exported import SUFFIX
from vinn_cli.runs.folder import RunFolder

_COLUMNS = [
    Column("bytes", "File, bytes", ",d"),
    Column("ngram_bytes", "Of which n-gram", ",d"),
    Column("complexity_bytes", "L^C", ",d"),
    Column("float32_bytes", "Float32", ",d"),
    Column("split", "Chosen on"),
    Column("error_before", "Error before", ".2f"),
    Column("error", "Error after", ".2f"),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run(parser)
    add_overrides(parser, "the corpus's new place, or the file's decoder")
    parser.add_argument("--output", metavar="FILE", required=True, help="NAME.vinn or NAME.onnx")
    parser.add_argument(
        "--tolerance",
        type=number(float, 0),
        metavar="POINTS",
        help="the error that a .vinn file may cost (default: 0.25 on validation data, or else "
        "1.5 on training data)",
    )
    parser.add_argument("--no-ngram", action="store_true", help="leave the run's n-gram out")
    add_format(parser)


def run(arguments: argparse.Namespace) -> None:
    stored, output = open_run(arguments, arguments.overrides), absolute(arguments.output)
    if output.suffix.lower() not in (SUFFIX, ".onnx") or output.is_dir():
        raise UserError(
            f"--output must be a file that ends in {SUFFIX} or .onnx, not {output.name}"
        )
    output.parent.mkdir(parents=True, exist_ok=True)
    if output.suffix.lower() == SUFFIX:
        record = _write_compact(stored, output, arguments.tolerance, not arguments.no_ngram)
    else:
        record = _write_onnx(stored, output)
    columns = [column for column in _COLUMNS if record.get(column.key) is not None]
    print_records([Table(str(output), columns, [record])], arguments.format)


def _write_compact(
    stored: StoredRun, output: Path, tolerance: float | None, with_ngram: bool
) -> dict[str, Any]:
    if not isinstance(stored.source, RunFolder):
        raise UserError(f"a {SUFFIX} file needs the posterior, which another lacks: use its run")
    from vinn_cli.exporting.compact import choose, compact_bytes

    result = stored.source.read_result()
    settings = stored.source.read_settings()
    digest = stored.corpus_digest
    with stored.loaded() as recogniser:
        choice = choose(recogniser, settings.data, digest, tolerance)
        content = compact_bytes(recogniser, settings, digest, choice.quantised, with_ngram)
        bare = compact_bytes(recogniser, settings, digest, choice.quantised, with_ngram=False)
    replace_file(output, content)
    nats = result.complexity_nats if result.ratio is not None else None
    return {
        "bytes": len(content),
        "ngram_bytes": len(content) - len(bare) or None,
        "complexity_bytes": None if nats is None else round(nats / math.log(256)),
        "float32_bytes": 4 * len(choice.quantised.weights),
        "split": choice.split,
        "error_before": choice.error_before,
        "error": choice.error,
    }


def _write_onnx(stored: StoredRun, output: Path) -> dict[str, Any]:
    model, features = stored.settings.model, stored.settings.features
    if not isinstance(model, SequenceModel) or features.name != "fbank":
        raise UserError(
            "ONNX is for model=lstm or rnn on features=fbank, and this run has "
            f"model={model.name} on features={features.name}"
        )
    if not find_spec("onnx"):
        raise UserError('ONNX needs an extra: pip install ".[onnx]" in a clone')
    from vinn_cli.exporting.onnx_graph import onnx_bytes

    with stored.loaded() as recogniser:
        replace_file(output, content := onnx_bytes(recogniser))
    return {"bytes": len(content), "float32_bytes": 4 * recogniser.network.layout.size}
