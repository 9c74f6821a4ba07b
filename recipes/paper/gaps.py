"""Each row's test error less one run's, with a 95% paired bootstrap interval over utterances.

Usage: python -m recipes.paper.gaps RUN OTHER_RUN...
"""

import sys
from pathlib import Path

from recipes.runs_table import rounded
from vinn_cli.reporting.statistics import paired_interval
from vinn_cli.runs.folder import RunFolder
from vinn_cli.spreadsheet import table_text


def main(reference: str, *others: str) -> None:
    utterances, their_errors, labels = RunFolder(Path(reference)).read_test_errors()
    rows = []
    for path in others:
        if Path(path) == Path(reference):
            continue
        own_utterances, errors, _ = RunFolder(Path(path)).read_test_errors()
        if own_utterances != utterances:
            raise SystemExit(f"{path} and {reference} were tested on different utterances")
        extra = errors - their_errors
        low, high = paired_interval(extra, labels)
        figures = {"difference": 100 * float(extra.sum() / labels.sum()), "low": low, "high": high}
        rows.append({"run": Path(path).name} | rounded(figures, 2))
    print(table_text(rows, ","), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
