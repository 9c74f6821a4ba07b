"""Check a corpus, cache its features, and summarise each split.

examples:
  vinn prepare data=timit data.root=DIR
  vinn prepare data=manifest data.path=FILE features=fbank
  vinn prepare data=kaldi data.root=DIR features=precomputed
"""

import argparse
import logging
from collections import Counter

from vinn_cli.commands.arguments import (
    add_config_dir,
    add_format,
    add_overrides,
    groups_of,
    on_free_cores,
)
from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand
from vinn_cli.data.corpus import Utterance
from vinn_cli.features.whisper.hub import fetch_if_named
from vinn_cli.reporting.printing import print_records
from vinn_cli.reporting.table import Column, Table

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser, "the corpus and features, as for `vinn train`")
    add_config_dir(parser)
    add_format(parser)


def run(arguments: argparse.Namespace) -> None:
    groups = groups_of(arguments)
    settings = resolve(expand(arguments.overrides, groups=groups)[0], groups)
    settings = on_free_cores(settings, arguments.overrides)

    from vinn_cli.data.prepared import (
        count_hours,
        count_phones,
        read_examples,
        warn_of_unknown_phones,
        with_width,
    )
    from vinn_cli.evaluation.provenance import split_for
    from vinn_cli.features.extractor import extractor_of
    from vinn_cli.model.custom_code import import_targets
    from vinn_cli.model.runtime import computing

    with computing(settings.trainer.threads):
        if "features" in settings.customs:
            import_targets(settings)
        features = with_width(settings.features, settings.data)
        if features.encoder:
            fetch_if_named(features.encoder)
            features = extractor_of(features).pinned()
        prepared = split_for(settings, read_examples(settings.data, features, settings.trainer))
    alphabet = prepared.alphabet(prepared.splits["train"])
    records = []
    for split, examples in prepared.splits.items():
        warn_of_unknown_phones(alphabet, split, examples)
        speakers = {example.utterance.speaker for example in examples} - {""}
        records.append(
            {
                "split": split,
                "utterances": len(examples),
                "speakers": len(speakers) or None,
                "hours": count_hours(examples),
                "phones": count_phones(examples),
            }
        )
    columns = [
        Column("split", "Split"),
        Column("utterances", "Utterances", "d"),
        Column("speakers", "Speakers", "d"),
        Column("hours", "Hours", ".2f"),
        Column("phones", "Phones", "d"),
    ]
    caption = f"{prepared.corpus.name}: {len(alphabet)} distinct phones"
    note = _labels_note([utterance for utterance, _ in prepared.splits["train"]])
    print_records([Table(caption, columns, records, note)], arguments.format)
    if arguments.format in ("csv", "json"):
        log.info("%s", note)


def _labels_note(train: list[Utterance]) -> str:
    """List the labels and their counts, so that anything misread as a label can be noticed."""
    counts = Counter(phone for utterance in train for phone in utterance.phones)
    labels = ", ".join(f"{label} {count}" for label, count in counts.most_common())
    example = sorted(train, key=lambda utterance: len(utterance.phones))[len(train) // 2]
    words = f" says {' '.join(example.words)}, and" if example.words else ""
    return (
        f"Training labels, with their counts: {labels}. "
        f"For example, {example.id}{words} is labelled: {' '.join(example.phones)}"
    )
