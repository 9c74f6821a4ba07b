"""The notes below a table, which say what is significant and what the columns and marks mean."""

from vinn_cli.reporting.choosing import lacks_validation
from vinn_cli.reporting.comparison import Comparison
from vinn_cli.reporting.paper import BASELINE
from vinn_cli.reporting.summary import Record
from vinn_cli.runs.scorings import LEAST_SPEAKERS
from vinn_cli.utils.errors import some_of

SEED_INTERVAL_NOTE = "The figure after ± gives the 95% interval of the mean over seeds."
_MOST_NAMES = 12


def error_note(comparison: Comparison, records: list[Record], best: bool) -> str:
    sentences = [
        *_about_significance(comparison, records),
        *_about_differences(comparison, records),
    ]
    sentences.append("Valid is the validation error.")
    if any(map(lacks_validation, comparison.lines)):
        consequence = ", so nothing is chosen for it" if best else ""
        sentences.append(f"A line without one has no validation set{consequence}.")
    if best:
        sentences.append("Chosen is the variant with the lowest validation error of those tried.")
    if (unit := comparison.example.held_out_by) not in (None, "speaker"):
        sentences.append(f"Speech was held out by {unit}, so it may share voices with training.")
    if any(record["capped"] for record in records):
        sentences.append("A † means that at least one seed reached the limit on epochs.")
    if any(record["error_low"] is not None for record in records):
        sentences.append(SEED_INTERVAL_NOTE)
    if any(record["ngram_error"] is not None for record in records):
        sentences.append(
            "With n-gram is the error of beam search with an n-gram of the training phones."
        )
    if comparison.shows_paper:
        sentences.append("The paper's figures are from Graves (2011), on TIMIT's core test set.")
    if comparison.shows_paper and not comparison.example.standard_timit:
        sentences.append("These runs used other test data, and are not comparable with the paper.")
    return " ".join(sentences)


def not_run_note(records: list[Record]) -> str:
    """Return the sentence that lists the paper's rows that were not run, if there are any."""
    if not records:
        return ""
    subject = "This row of the paper was" if len(records) == 1 else "These rows of the paper were"
    return f"{subject} not run: {_names(records)}."


def baseline_name(comparison: Comparison) -> str:
    if not _has_custom_baseline(comparison):
        return "maximum likelihood"
    return next((line.method.name for line in comparison.baselines), str(comparison.against))


def against_title(comparison: Comparison) -> str:
    return (
        f"Against {baseline_name(comparison)}" if _has_custom_baseline(comparison) else "Against ML"
    )


def _has_custom_baseline(comparison: Comparison) -> bool:
    return comparison.against not in (None, BASELINE)


def _about_significance(comparison: Comparison, records: list[Record]) -> list[str]:
    if not comparison.baselines:
        lack = f"Nothing is compared, as {baseline_name(comparison)} has no finished run here"
        return [f"{lack}; --against ROW names another baseline."]
    compared = [record for record in records if record["interval_over"]]
    tested = [record for record in compared if "seeds" in record["interval_over"]]
    baseline, sentences = baseline_name(comparison), []
    sides = {
        "fewer": [record for record in tested if record["interval_high"] < 0],
        "more": [record for record in tested if record["interval_low"] > 0],
    }
    clauses = [f"{side} errors for {_names(found)}" for side, found in sides.items() if found]
    if clauses:
        sentences.append(f"Significant at 95%, against {baseline}: there are {'; '.join(clauses)}.")
    elif tested:
        sentences.append(f"No difference from {baseline} is significant at 95%.")
    if untested := [record for record in compared if record not in tested]:
        which = f" for {_names(untested)}" if tested else ""
        sentences.append(
            f"Significance is not tested{which}. With one seed on each side, an interval compares "
            "two trained networks, and leaves out the variance between seeds. Train three seeds."
        )
    return sentences


def _about_differences(comparison: Comparison, records: list[Record]) -> list[str]:
    sentences, kinds = [], {record["interval_over"] for record in records} - {None}
    if kinds:
        over = f" over {next(iter(kinds))}" if len(kinds) == 1 else ""
        sentences.append(
            f"{against_title(comparison)} is the difference in error, with a 95% interval{over}."
        )
    if len(kinds) > 1:
        sentences.append("The column Interval over says what each interval accounts for.")
    if any(kind.startswith("utterances") for kind in kinds):
        sentences.append(
            f"An interval over speakers needs {LEAST_SPEAKERS} or more speakers, named in test.tsv."
        )
    if any("one side's seeds" in kind for kind in kinds):
        sentences.append("A side with one seed is assumed to vary between seeds as the other does.")
    unlike = [record for record in records if record["trained_otherwise"]]
    if unlike:
        names = _names(unlike)
        keys = ", ".join(
            dict.fromkeys(key for record in unlike for key in record["trained_otherwise"])
        )
        sentences.append(
            f"These lines were trained differently from the baseline ({keys}): {names}."
        )
    if any(record["difference"] is None for record in unlike):
        sentences.append("Add --against maximum_likelihood to compare them anyway.")
    return sentences


def _names(records: list[Record]) -> str:
    return some_of((record["name"] for record in records), _MOST_NAMES)
