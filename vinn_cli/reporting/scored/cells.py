"""The text of a metric's value and of its difference from the baseline."""

from vinn_cli.reporting.scored.metrics import METRICS
from vinn_cli.reporting.summary import Record

DASH = "\N{EN DASH}"


def value_text(value: float | None, low: float | None, metric: str) -> str:
    if value is None:
        return DASH
    decimals = METRICS[metric].decimals
    return f"{value:.{decimals}f}" + ("" if low is None else f" ± {value - low:.{decimals}f}")


def rank_of(value: float | None, metric: str) -> float | None:
    """Return a number that is lowest for the best value."""
    return -value if value is not None and METRICS[metric].is_higher_better else value


def difference_text(intervals: Record, metric: str) -> str:
    if intervals["difference"] is None:
        return ""
    form = f"+.{METRICS[metric].decimals}f"
    text = format(intervals["difference"], form)
    if intervals["interval_over"]:
        text += f" ({intervals['interval_low']:{form}}, {intervals['interval_high']:{form}})"
    return text + significance_mark(intervals)


def significance_mark(intervals: Record) -> str:
    is_tested = "seeds" in (intervals["interval_over"] or "")
    is_significant = is_tested and not intervals["interval_low"] <= 0 <= intervals["interval_high"]
    return " †" if is_significant else ""
