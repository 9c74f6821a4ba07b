"""The notes below the tables of saved evaluations."""

from collections import defaultdict
from collections.abc import Iterable

from vinn_cli.reporting.scored.lines import Scored
from vinn_cli.reporting.scored.records import Measures

SIGNIFICANCE_NOTE = "Significance is not tested between two lines of one seed each."
_NEARLY_ALL = 0.99


def about_other_draws(scored: Scored) -> list[str]:
    """Name the ensembles whose number of draws is not that of the single runs."""
    names = defaultdict(list)
    for line, scorings in scored.by_line.items():
        if (samples := scorings[0].question.samples) != scored.question.samples:
            names[f"{samples} draws" if samples else "mean weights"].append(line.name)
    return [
        f"Under {scored.name}, these use {way} instead: {'; '.join(own)}."
        for way, own in names.items()
    ]


def sources_in(labelled: Iterable[tuple[str, str | None]]) -> str:
    """Say what some intervals are over, given a label and the sources of chance for each."""
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for label, sources in labelled:
        if sources:
            labels[sources][label] = None
    if len({frozenset(own) for own in labels.values()}) == 1:  # the labels would tell nothing apart
        return ", or over ".join(labels)
    return ", or over ".join(f"{sources} ({', '.join(own)})" for sources, own in labels.items())


def sources_of_values(labelled: Iterable[tuple[str, str | None]]) -> str:
    """Say what the intervals of lines' own values are over, whichever lines have seeds."""
    units = sources_in((label, x and x.removesuffix(" and seeds")) for label, x in labelled)
    return units and f"{units}, widened by any seeds"


def about_differences(sources: str) -> list[str]:
    if not sources:
        return []
    return [
        f"In brackets is the 95% interval over {sources}.",
        "A † marks a difference that is significant at 95%.",
        SIGNIFICANCE_NOTE,
    ]


def about_ensemble_baselines(all_measures: list[Measures]) -> list[str]:
    sentences = [
        f"Under {measures.scored.name}, the baseline is {baseline.name}."
        for measures in all_measures
        for baseline in map(measures.scored.baseline_of, measures.scored.by_line)
        if baseline and baseline.ensemble
    ]
    return list(dict.fromkeys(sentences))


def about_auroc(all_measures: list[Measures]) -> list[str]:
    names = {measures.reference.name for measures in all_measures if measures.reference}
    return [
        f"AUROC is the chance that an utterance of {name} is more confident than one of the other "
        "speech; higher is better."
        for name in names
    ]


def about_nll(all_measures: list[Measures]) -> list[str]:
    """Say where the likelihood leaves out a noticeable share of the phones."""
    sentences = []
    for scored in (measures.scored for measures in all_measures):
        scorings = [one for own in scored.by_line.values() for one in own]
        share = min(one.figures.get("nll_share") or 1 for one in scorings)
        if share < _NEARLY_ALL:
            sentences.append(
                f"Under {scored.name}, NLL covers as little as {share:.0%} of the phones, because "
                "it leaves out each utterance that a model cannot output."
            )
    return sentences


def about_dashes(all_measures: list[Measures], metrics: list[str]) -> list[str]:
    """Say why each missing value is missing, and how to get it."""
    sentences = [
        _why_missing(measures, metric, any(not one.utterances for one in scorings))
        for measures in all_measures
        for metric in metrics
        for line, scorings in measures.scored.by_line.items()
        if measures.mean(line, metric) is None
    ]
    return list(dict.fromkeys(sentences))


def _why_missing(measures: Measures, metric: str, lacks_confidences: bool) -> str:
    if metric == "nll":
        return "A dash for NLL means that phones were mapped, or that no reference can be output."
    if metric == "ece":
        return "A dash for ECE means that a run decoded no phone."
    if lacks_confidences:
        return (
            "A dash for AURC or AUROC marks a scoring from an earlier release, which has no "
            "confidences: repeat its vinn evaluate command, with --save, to add them."
        )
    first = measures.reference.name if measures.reference else "the first scoring"
    return (
        f"AUROC needs the same models under {first}, scored by this release with the same draws "
        "and decoder."
    )
