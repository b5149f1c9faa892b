"""A frozen server is the harder outage: no connection fails, so only our own limits end a wait."""

from tests.faults.outages import frozen, ride_out_kafka, ride_out_mongodb


async def test_frozen_kafka_gives_503_and_fails_health(cluster, hl, app, receiver):
    await ride_out_kafka(cluster, hl, app, receiver, frozen)


async def test_frozen_mongodb_stops_only_keyed_publishes_and_swallows_none(
    cluster, hl, app, receiver
):
    await ride_out_mongodb(cluster, hl, app, receiver, frozen)
