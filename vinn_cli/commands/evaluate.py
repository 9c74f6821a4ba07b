"""Score a finished run again, or on another corpus. The run's folder is not changed.

examples:
  vinn evaluate RUN
  vinn evaluate RUN --samples 16 --output utterances.tsv
  vinn evaluate RUN decoding.method=prefix_search
  vinn evaluate RUN data=manifest data.path=FILE
"""

import argparse
import json
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from vinn_cli.commands.arguments import add_format, add_overrides, add_run, add_samples, open_run
from vinn_cli.commands.overrides import absolute
from vinn_cli.config import Settings
from vinn_cli.errors import UserError
from vinn_cli.files import replace_file
from vinn_cli.reporting.tables import Column, Table, print_records
from vinn_cli.runs.folder import table_text
from vinn_cli.speech.corpus import SPLITS, with_all_splits

if TYPE_CHECKING:
    from vinn_cli.speech.prepared import Example

log = logging.getLogger(__name__)

_COLUMNS = [
    Column("utterances", "Utterances", "d"),
    Column("labels", "Phones", "d"),
    Column("error", "Error", ".2f"),
    Column("substitutions", "Substitutions", "d"),
    Column("deletions", "Deletions", "d"),
    Column("insertions", "Insertions", "d"),
]
_CONFIDENCE_COLUMNS = [
    Column("confidence_correlation", "Spearman, confidence against error", ".2f"),
    Column("confident_half_error", "Error, surer half", ".2f"),
    Column("doubtful_half_error", "Error, other half", ".2f"),
]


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
    add_format(parser)


def run(arguments: argparse.Namespace) -> None:
    folder, result, settings = open_run(arguments.run, arguments.overrides)

    from vinn_cli.recognition import evaluation
    from vinn_cli.recognition.recogniser import Recogniser
    from vinn_cli.recognition.runtime import computing
    from vinn_cli.speech.prepared import count_phones, warn_of_unknown_phones
    from vinn_cli.speech.scoring import confidence_ranking, totals

    with computing(settings.trainer.threads):
        recogniser = Recogniser.load(folder, settings)
        corpus, split, examples = _choose_examples(settings, result, arguments.split)
        warn_of_unknown_phones(recogniser.alphabet, split, examples)
        features = evaluation.features_of(examples)
        hypotheses, confidences = evaluation.recognise(recogniser, features, arguments.samples)
    scores = evaluation.score_all(examples, hypotheses)
    record = {"corpus": corpus, "split": split, "utterances": len(examples)}
    record |= {"labels": count_phones(examples), **totals(scores)}
    caption = f"{corpus}, {split} set"
    tables = [Table(caption, _COLUMNS, [record])]
    if confidences:
        record |= {"samples": arguments.samples, **confidence_ranking(scores, confidences)}
        tables = [
            Table(f"{caption}, {arguments.samples} draws", _COLUMNS + _CONFIDENCE_COLUMNS, [record])
        ]
    if arguments.format == "json":
        print(json.dumps(record, indent=1, allow_nan=False))
    else:
        print_records(tables, arguments.format)
    if arguments.output:
        rows = evaluation.utterance_rows(scores, confidences)
        replace_file(absolute(arguments.output), table_text(rows, "\t"))


def _choose_examples(
    settings: Settings, result: dict[str, Any], split: str | None
) -> tuple[str, str, Sequence["Example"]]:
    from vinn_cli.speech.prepared import checked_corpus, with_features

    corpus = checked_corpus(settings.data)
    named = {utterance.split for utterance in corpus.utterances}
    try:
        utterances = with_all_splits(corpus.utterances)
    except UserError:  # too small to train on, or test data only
        utterances = corpus.utterances
    prepared = with_features(corpus, utterances, settings.features)
    is_own = prepared.digest == result["corpus_digest"]
    is_unsplit = settings.data.name == "manifest" and named == {"train"}
    split = split or ("all" if is_unsplit and not is_own else "test")
    if not is_own:
        log.info("This is not the corpus that the run was trained on, or it has changed")
    parts = prepared.splits
    examples = [e for part in parts.values() for e in part] if split == "all" else parts[split]
    if not examples:
        raise UserError(f"{corpus.name} has no {split} set; --split all scores every utterance")
    return corpus.name, split, examples
