"""Results as Markdown tables, which read well in a terminal and paste into the docs."""

from collections.abc import Sequence

from benchmarks.peers import SERVICE_MEMORY_MIB, TARGETS, YARDSTICK, LatencyTarget, RateTarget
from benchmarks.processes import NOT_SERVICES
from benchmarks.results import Latency, Result

_MIB = 1024 * 1024


def report(results: Sequence[Result]) -> str:
    """Shows each scenario's best run, as the peers' figures are their best."""
    runs: dict[str, list[Result]] = {}
    for result in sorted(results, key=lambda result: -result.merit):
        runs.setdefault(result.name, []).append(result)
    ranked = [runs[name] for name in dict.fromkeys(result.name for result in results)]
    sections = [
        _speed(ranked),
        f"Peers' speeds are scaled by each run's yardstick, which read {YARDSTICK:,} for them.",
    ]
    if any(best.history_seconds is not None for best, *_ in ranked):
        sections.append("History: from the last arrival until every app was seen to be on record.")
    if metered := [best for best, *_ in ranked if best.usage]:
        sections += ["CPU microseconds a delivery / peak MiB:", _usage(metered), _memory(metered)]
    return "\n\n".join(sections)


def figure(result: Result) -> str:
    if isinstance(result.figure, Latency):
        return f"p50 {result.figure.p50_ms:,.1f}, p99 {result.figure.p99_ms:,.1f} ms"
    return f"{result.figure:,.0f}/s"


def _speed(ranked: Sequence[Sequence[Result]]) -> str:
    steady = next((runs[0].figure for runs in ranked if runs[0].name == "steady"), None)
    rows = [
        [
            "scenario",
            "result",
            "yardstick",
            "best peer",
            "ratio",
            "floor",
            "goal",
            "history",
            "worst run",
        ]
    ]
    for runs in ranked:
        best = runs[0]
        scale = best.yardstick / YARDSTICK
        match best.figure, TARGETS.get(best.name):
            case Latency(p99_ms=p99_ms), LatencyTarget() as latency_target:
                verdicts = _judge_latency(p99_ms, latency_target, scale, steady)
            case float(rate) | int(rate), RateTarget() as rate_target:
                verdicts = _judge_rate(rate, rate_target, scale)
            case _:
                verdicts = ["", "", "", ""]
        lag = "" if best.history_seconds is None else f"+{best.history_seconds:.1f} s"
        worst = f"{figure(runs[-1])} of {len(runs)}" if len(runs) > 1 else ""
        rows.append([best.name, figure(best), f"{best.yardstick:,.0f}", *verdicts, lag, worst])
    return _table(rows)


def _judge_rate(rate: float, target: RateTarget, scale: float) -> list[str]:
    base = target.per_second * scale
    peer = [f"{target.peer} {base:,.0f}/s", f"{rate / base:.2f}x"] if target.peer else ["", ""]
    return peer + [
        _verdict(rate >= base * times, f"{base * times:,.0f}/s") if times else ""
        for times in (target.floor, target.goal)
    ]


def _judge_latency(
    p99_ms: float, target: LatencyTarget, scale: float, steady: float | Latency | None
) -> list[str]:
    peer, goal_ms = ["", ""], target.goal_ms
    if target.peer_ms:
        base = target.peer_ms / scale
        peer = [f"{target.peer} p99 {base:.1f} ms", f"{base / p99_ms:.2f}x"]
    if target.goal_times_steady and isinstance(steady, Latency):
        goal_ms = target.goal_times_steady * steady.p99_ms
    return peer + [
        _verdict(p99_ms <= limit, f"{limit:.3g} ms") if limit else ""
        for limit in (target.floor_ms, goal_ms)
    ]


def _verdict(met: bool, target: str) -> str:
    return f"{target} {'met' if met else 'MISSED'}"


def _usage(results: Sequence[Result]) -> str:
    names = list(dict.fromkeys(name for result in results for name in result.usage))
    rows = [["scenario", *names]]
    for result in results:
        cells = {
            name: f"{used.cpu_seconds * 1e6 / result.deliveries:,.0f} / {used.peak_bytes // _MIB:,}"
            for name, used in result.usage.items()
        }
        rows.append([result.name, *(cells.get(name, "") for name in names)])
    return _table(rows)


def _memory(results: Sequence[Result]) -> str:
    over = [
        f"{name} in {result.name}"
        for result in results
        for name, used in result.usage.items()
        if name not in NOT_SERVICES and used.peak_bytes > SERVICE_MEMORY_MIB * _MIB
    ]
    verdict = _verdict(not over, f"At most {SERVICE_MEMORY_MIB} MiB a service:")
    return f"{verdict} by {', '.join(over)}." if over else f"{verdict}."


def _table(rows: Sequence[Sequence[str]]) -> str:
    """Leaves out the columns that have only a heading."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = [
        [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        for row in zip(*columns, strict=True)
    ]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
