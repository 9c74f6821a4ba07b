"""Check a corpus, cache its features, and summarise each split.

examples:
  vinn prepare data=timit data.root=DIR
  vinn prepare data=manifest data.path=FILE features=fbank
"""

import argparse

from vinn_cli.commands.arguments import add_format, add_overrides
from vinn_cli.commands.overrides import expand, resolve
from vinn_cli.reporting.tables import Column, Table, print_records


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser, "the corpus and features, as for `vinn train`")
    add_format(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = resolve(expand(arguments.overrides)[0])

    from vinn_cli.recognition.runtime import computing
    from vinn_cli.speech.prepared import count_phones, prepare, warn_of_unknown_phones

    with computing(settings.trainer.threads):
        prepared = prepare(settings.data, settings.features)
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
                "hours": sum(example.recording.seconds for example in examples) / 3600,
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
    print_records([Table(caption, columns, records)], arguments.format)
