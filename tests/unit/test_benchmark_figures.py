import json
import zlib

import pytest

from benchmarks.payloads import MIN_BYTES, Payloads, number_in
from benchmarks.peers import YARDSTICK
from benchmarks.report import report
from benchmarks.results import Latency, Result, Usage


def rows(text, name):
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    return [row[1:] for row in table if row[:1] == [name]]


@pytest.mark.parametrize("size", [MIN_BYTES, 1024, 100_000])
def test_payloads_are_distinct_json_of_the_size_asked_for(size):
    payloads = Payloads(size)
    bodies = [payloads.numbered(number) for number in range(30)]
    assert {len(body) for body in bodies} == {size}
    assert [number_in(body) for body in bodies] == list(range(30))
    assert len({json.loads(body)["id"] for body in bodies}) == 30
    assert len(zlib.compress(b"".join(bodies))) > 30 * size / 8


def test_percentiles_are_by_nearest_rank():
    assert Latency.of(range(200, 0, -1)) == Latency(p50_ms=100_000, p99_ms=198_000)


def test_best_run_is_judged_against_the_peer_scaled_to_this_machine():
    runs = [Result("single", 10, rate, 0.5, yardstick=YARDSTICK / 2) for rate in (2_000.0, 3_400.0)]
    assert rows(report(runs), "single") == [
        [
            "3,400/s",
            "8,150",
            "Outpost 1,360/s",
            "2.50x",
            "2,720/s met",
            "4,080/s MISSED",
            "+0.5 s",
            "2,000/s of 2",
        ]
    ]


def test_neighbours_goal_follows_the_steady_run_and_its_floor_is_not_scaled():
    runs = [
        Result("steady", 10, Latency(2, 6)),
        Result("neighbour", 10, Latency(2, 28), yardstick=8150),
    ]
    assert rows(report(runs), "neighbour") == [
        ["p50 2.0, p99 28.0 ms", "8,150", "Svix p99 14.0 ms", "0.50x", "250 ms met", "12 ms MISSED"]
    ]


def test_usage_is_per_delivery_and_only_services_have_a_memory_limit():
    usage = {"dispatcher": Usage(0.08, 300 * 2**20), "Kafka": Usage(0.02, 600 * 2**20)}
    text = report([Result("single", 1000, 5_000.0, usage=usage)])
    assert rows(text, "single")[1] == ["80 / 300", "20 / 600"]
    assert text.endswith("MISSED by dispatcher in single.")
