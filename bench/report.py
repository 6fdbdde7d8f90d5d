"""Helpers that the benchmarks share: reading data, and printing results against their targets."""

import json
from pathlib import Path

import numpy as np

missed_targets = []


def format_latency(values):
    return f"median {np.median(values):.0f} ms, p90 {np.percentile(values, 90):.0f} ms (n={len(values)})"


def format_counts(counts):
    return "; ".join(f"{name}: {count}" for name, count in counts.most_common()) or "none"


def print_result(metric, value, met=None):
    print(f"{metric:<62} {value}{'' if met is None else '  [met]' if met else '  [MISSED]'}", flush=True)
    if met is not None and not met:
        missed_targets.append(metric)


def print_rate(metric, count, total, *, minimum=None, maximum=None):
    """`minimum` or `maximum` is the target, as a fraction of `total`."""
    value, met = f"{count} of {total} ({count / max(total, 1):.1%})", None
    if minimum is not None:
        value, met = f"{value}, target {minimum:.0%}", total > 0 and count / total >= minimum
    elif maximum is not None:
        value, met = f"{value}, target at most {maximum:.0%}", total > 0 and count / total <= maximum
    print_result(metric, value, met)


def print_speedup(metric, latencies, baseline_latencies, target):
    median, p90 = (
        np.percentile(baseline_latencies, percentile) / np.percentile(latencies, percentile)
        for percentile in (50, 90)
    )
    print_result(
        metric,
        f"{format_latency(latencies)}: {median:.1f}x and {p90:.1f}x faster",
        min(median, p90) >= target,
    )


def get_resident_mib(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) / 256


def read_rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]
