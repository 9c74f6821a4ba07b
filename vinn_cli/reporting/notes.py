"""What the report says below a table: first its verdict, and then what the marks mean."""

from vinn_cli.reporting.choosing import lacks_validation
from vinn_cli.reporting.comparison import Comparison
from vinn_cli.reporting.paper import BASELINE
from vinn_cli.reporting.summary import Record
from vinn_cli.runs.scorings import LEAST_SPEAKERS


def error_note(comparison: Comparison, records: list[Record], best: bool) -> str:
    sentences = [*_verdict(comparison, records), *_about_differences(comparison, records)]
    if best:
        sentences.append(
            "Chosen: of the variants tried, the one with the least validation error (Valid)."
        )
    else:
        sentences.append("Valid: the validation error.")
    if any(map(lacks_validation, comparison.lines)):
        sentences.append(
            "A line without one has no validation set" + ", so nothing is chosen" * best + "."
        )
    if (unit := comparison.example.held_out_by) not in (None, "speaker"):
        sentences.append(f"Speech was held out by {unit}, so it may share voices with training.")
    if any(record["capped"] for record in records):
        sentences.append("†: stopped by the cap on epochs.")
    if any(record["error_low"] is not None for record in records):
        sentences.append("±: the 95% interval of the mean over seeds.")
    if any(record["ngram_error"] is not None for record in records):
        sentences.append("With n-gram: by beam search, with an n-gram of the training phones.")
    if comparison.shows_paper:
        sentences.append("The paper's figures are from Graves (2011), on TIMIT's core test set.")
    if comparison.shows_paper and not comparison.example.standard_timit:
        sentences.append("These runs used other test data, and are not comparable with the paper.")
    return " ".join(sentences)


def baseline_name(comparison: Comparison) -> str:
    if not _is_named(comparison):
        return "maximum likelihood"
    return next((line.method.name for line in comparison.baselines), str(comparison.against))


def against_title(comparison: Comparison) -> str:
    return f"Against {baseline_name(comparison)}" if _is_named(comparison) else "Against ML"


def _is_named(comparison: Comparison) -> bool:
    return comparison.against not in (None, BASELINE)


def _verdict(comparison: Comparison, records: list[Record]) -> list[str]:
    if not comparison.baselines:
        lack = f"Nothing is compared, as {baseline_name(comparison)} has no finished run here"
        return [f"{lack}; --against ROW names another baseline."]
    compared = [record for record in records if record["interval_over"]]
    judged = [record for record in compared if "seeds" in record["interval_over"]]
    baseline, sentences = baseline_name(comparison), []
    sides = {
        "fewer": [record for record in judged if record["interval_high"] < 0],
        "more": [record for record in judged if record["interval_low"] > 0],
    }
    if clauses := [f"{side} errors for {_names(found)}" for side, found in sides.items() if found]:
        sentences.append(f"Beyond noise, against {baseline}: {'; '.join(clauses)}.")
    elif judged:
        sentences.append(f"No row differs from {baseline} beyond noise.")
    if lone := [record for record in compared if record not in judged]:
        which = f" for {_names(lone)}" if judged else ""
        sentences.append(
            f"No verdict{which}: with one seed on each side, an interval compares two trained "
            "networks, and leaves out luck in training. Train three seeds."
        )
    return sentences


def _about_differences(comparison: Comparison, records: list[Record]) -> list[str]:
    sentences, kinds = [], {record["interval_over"] for record in records} - {None}
    if kinds:
        over = next(iter(kinds)) if len(kinds) == 1 else "what the next column names"
        sentences.append(
            f"{against_title(comparison)}: the difference, with a 95% interval over {over}."
        )
    if any(kind.startswith("utterances") for kind in kinds):
        sentences.append(
            f"An interval over speakers needs {LEAST_SPEAKERS} or more, named in test.tsv."
        )
    if any("one side's seeds" in kind for kind in kinds):
        sentences.append("A side with one seed is taken to vary as the other does.")
    unlike = [record for record in records if record["trained_otherwise"]]
    if unlike:
        keys = ", ".join(
            dict.fromkeys(key for record in unlike for key in record["trained_otherwise"])
        )
        sentences.append(f"Trained otherwise than the baseline ({keys}): {_names(unlike)}.")
    if any(record["difference"] is None for record in unlike):
        sentences.append("--against maximum_likelihood compares them all the same.")
    return sentences


def _names(records: list[Record]) -> str:
    names = [record["name"] for record in records]
    return ", ".join(names[:12]) + f" and {len(names) - 12} more" * (len(names) > 12)
