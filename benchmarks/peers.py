"""The best peer's figure for each scenario, and the targets that Hookledger is held to.

Measured on 2027-01-02, on two AMD EPYC cores whose disk syncs in 80 microseconds, with 1 KB
payloads, 50 apps and 128 publishing connections. The driver was an earlier one of this design.
Each figure is the best run over the settings tried; repeats were up to 30% lower.

Svix 1.99 and Outpost 1.2 were built from their August 2026 source (Svix with the released `hyper`
in place of its fork) and ran on PostgreSQL 15 and Redis 7 with its append log. Svix was tuned to
10 to 30 database connections and no limit on worker tasks. Outpost also ran on RabbitMQ, without
telemetry, tuned to 200 to 4,000 deliveries at once and GOGC=400.
"""

from dataclasses import dataclass

# What `benchmarks.yardstick` stands for on that machine. Rates here scale with it.
YARDSTICK = 16_300
SERVICE_MEMORY_MIB = 256


@dataclass(frozen=True)
class RateTarget:
    """The floor and goal are multiples of `per_second`. Without a peer, that is our own target."""

    peer: str | None
    per_second: int
    floor: float
    goal: float | None = None


@dataclass(frozen=True)
class LatencyTarget:
    """All are 99th percentiles. The floor and goal are the same on every machine."""

    peer: str | None
    peer_ms: float | None
    floor_ms: float
    goal_ms: float | None = None
    goal_times_steady: float | None = None


_SINGLE = 2_720
_NO_PEER_NEIGHBOUR = LatencyTarget(None, None, floor_ms=250, goal_times_steady=2)

TARGETS: dict[str, RateTarget | LatencyTarget] = {
    "single": RateTarget("Outpost", _SINGLE, floor=2, goal=3),
    "keyed": RateTarget("Outpost", 2_400, floor=2, goal=3),
    "slow": RateTarget("Outpost", 2_320, floor=2, goal=3),
    "fan-out": RateTarget("Svix", 5_980, floor=1.5, goal=3),
    # No peer takes batches, so this is held against their single publishes.
    "batch": RateTarget("Outpost", _SINGLE, floor=2.5, goal=4),
    "steady": LatencyTarget("Svix", 3.4, floor_ms=25, goal_ms=10),
    "neighbour": LatencyTarget("Svix", 7, floor_ms=250, goal_times_steady=2),
    "crowd": _NO_PEER_NEIGHBOUR,
    "backlog neighbour": _NO_PEER_NEIGHBOUR,
    "backlog drain": RateTarget(None, 5_000, floor=1),
    "replay": RateTarget(None, 5_000, floor=1),
    "history rebuild": RateTarget(None, 20_000, floor=1),
}
