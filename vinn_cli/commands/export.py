"""Write a finished run as one file: a small .vinn for vinn itself, or .onnx for ONNX Runtime.

examples:
  vinn export RUN --output model.vinn
  vinn export RUN --output model.vinn --tolerance 1 --no-ngram
  vinn export RUN --output model.onnx
"""

import argparse
import logging
import math
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from vinn_cli.commands.arguments import (
    add_force,
    add_format,
    add_overrides,
    add_run,
    check_output,
    number,
    open_run,
)
from vinn_cli.compose.words import key_and_text
from vinn_cli.config.model import SequenceModelConfig
from vinn_cli.evaluation.stored_run import StoredRun
from vinn_cli.reporting.printing import print_records
from vinn_cli.reporting.table import Column, Table
from vinn_cli.runs.vinn_file import SUFFIX, ExportedFile, folder_for
from vinn_cli.utils.console import silenced
from vinn_cli.utils.errors import UserError, explain
from vinn_cli.utils.files import absolute, write_output
from vinn_cli.utils.replacing import Found, on_record, write_on_record

log = logging.getLogger(__name__)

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
    add_overrides(parser, "the corpus's new location, or the decoder to store in the file")
    parser.add_argument(
        "--output", metavar="FILE", required=True, help="the file to write, NAME.vinn or NAME.onnx"
    )
    parser.add_argument(
        "--tolerance",
        type=number(float, 0),
        metavar="POINTS",
        help="how far quantisation may raise a .vinn file's error (default: 0.25 on validation "
        "data, or else 1.5 on training data)",
    )
    parser.add_argument("--no-ngram", action="store_true", help="leave the run's n-gram out")
    add_force(parser, "a model of another run, or one that has been changed")
    add_format(parser)


def run(arguments: argparse.Namespace) -> None:
    stored, output = open_run(arguments, arguments.overrides), absolute(arguments.output)
    if output.suffix.lower() == SUFFIX:
        record = _write_compact(stored, output, arguments)
    elif output.suffix.lower() == ".onnx":
        record = _write_onnx(stored, output, arguments)
    else:
        raise UserError(
            f"--output must be a file that ends in {SUFFIX} or .onnx, not {output.name}"
        )
    columns = [column for column in _COLUMNS if record.get(column.key) is not None]
    print_records([Table(str(output), columns, [record])], arguments.format)


def _write_compact(
    stored: StoredRun, output: Path, arguments: argparse.Namespace
) -> dict[str, Any]:
    folder = folder_for(f"a {SUFFIX} file", stored.source)

    def examine(path: Path) -> Found:
        is_same_run = ExportedFile(path).run_id() == folder.run_id()  # a checksum covers the rest
        return Found.SAME_INPUT if is_same_run else Found.OTHER_INPUT

    check_output(output, folder, examine, arguments.force)
    from vinn_cli.evaluation.provenance import audio_seen_by, training_corpus
    from vinn_cli.export.compact import choose, compact_bytes
    from vinn_cli.training.dataset import build_dataset

    result, dataset = folder.read_result(), None
    with stored.loaded() as loaded:
        learner = loaded.learner_for(f"a {SUFFIX} file")
        try:
            dataset = build_dataset(learner, training_corpus(folder, stored.settings))
        except (UserError, OSError) as error:
            reason = explain(error).partition("\n")[0]
            if any(key_and_text(word)[0].startswith("data") for word in arguments.overrides):
                raise
            if arguments.tolerance is not None:
                raise UserError(f"--tolerance needs the run's corpus ({reason})") from None
            log.warning("without the corpus (%s), a safe default is used", reason)
        choice = choose(learner, dataset, arguments.tolerance)
        seen_audio = dataset.seen_audio if dataset else audio_seen_by(folder, None)
        without_ngram = replace(loaded.model, language_model=None)
        model = without_ngram if arguments.no_ngram else loaded.model
        content = compact_bytes(model, folder, seen_audio, choice.quantised)
        with silenced():
            bare = compact_bytes(without_ngram, folder, seen_audio, choice.quantised)
    write_output(output, content)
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


def _write_onnx(stored: StoredRun, output: Path, arguments: argparse.Namespace) -> dict[str, Any]:
    has_decoder = any(key_and_text(word)[0].startswith("decoding") for word in arguments.overrides)
    if arguments.tolerance is not None or arguments.no_ngram or has_decoder:
        raise UserError(
            "ONNX holds exact weights, and no n-gram or decoder: "
            "leave out --tolerance, --no-ngram and decoding.*"
        )
    model, features = stored.settings.model, stored.settings.features
    if not isinstance(model, SequenceModelConfig) or features.name not in ("fbank", "precomputed"):
        raise UserError(
            "ONNX is for model=lstm or rnn on features=fbank or precomputed, and this run has "
            f"model={model.name} on features={features.name}"
        )
    if not find_spec("onnx"):
        raise UserError('ONNX needs an extra: pip install ".[onnx]" in a clone')
    from vinn_cli.export.onnx_graph import onnx_bytes, run_id_in
    from vinn_cli.export.temperature import with_temperature_in_weights

    run_id = stored.source.run_id()

    def examine(path: Path) -> Found:
        return Found.OTHER_KIND if run_id_in(path) is None else on_record(path, run_id)

    check_output(output, stored.source, examine, arguments.force)
    with stored.loaded() as loaded:
        content = onnx_bytes(with_temperature_in_weights(loaded.model), run_id)
        write_on_record(output, content, run_id)
    return {"bytes": len(content), "float32_bytes": 4 * len(loaded.model.weights)}
