"""The row that every comparison with a baseline gives."""

from bide_tools.bench.processes import Cost
from bide_tools.report.tables import Row


def compared(work: str, bide: Cost, baseline: Cost, count: int, unit: str = "µs") -> Row:
    """CPU time for each of `count` things, and peak memory."""
    scale = {"µs": 1e6, "ms": 1e3}[unit] / count
    return {
        "work": work,
        f"bide_{unit}": round(bide.cpu_seconds * scale, 2),
        f"baseline_{unit}": round(baseline.cpu_seconds * scale, 2),
        "ratio": round(bide.cpu_seconds / max(baseline.cpu_seconds, 1e-9), 2),
        "bide_MiB": round(bide.peak_mib, 1),
        "baseline_MiB": round(baseline.peak_mib, 1),
    }
