"""Puts thresholds and measured figures into words, for decisions and explanations."""

from collections.abc import Mapping

from bide.core.times import describe_duration
from bide.query.quality import AT_LEAST


def amount(metric: str, value: float) -> str:
    if metric in ("age", "interval"):
        return describe_duration(value)
    return f"{100 * value:.3g}%" if metric == "loss" else f"{value:g}"


def thresholds(limits: Mapping[str, float]) -> str:
    return " and ".join(
        f"{metric} {'>=' if metric == AT_LEAST else '<='} {amount(metric, limit)}"
        for metric, limit in limits.items()
    )


def shortfall(metric: str, figure: float | None, limit: float) -> str:
    if figure is None:
        return f"its {metric} is not known"
    if metric == "loss":
        # The test goes by the latest run of misses, which the long-run figure lags behind.
        return f"it loses more than {amount(metric, limit)} of its readings"
    return f"its {metric} is {amount(metric, figure)}, against {amount(metric, limit)}"
