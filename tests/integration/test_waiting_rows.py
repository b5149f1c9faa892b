"""The scheduler's rows depend on the log alone."""

import secrets
from contextlib import closing

import pytest

from hookledger_common.events import DeliveryDeferred, Handover, Work
from hookledger_common.health import Health
from hookledger_common.mongo import Mongo
from hookledger_common.settings import Settings
from hookledger_scheduler.store import Changes, Store


@pytest.mark.parametrize("batches", [[(1, 2)], [(1,), (2,)], [(1, 2), (1,)]])
async def test_later_of_two_hand_overs_stands_however_they_are_folded(servers, batches):
    settings = Settings(
        admin_token="unused",
        encryption_key="x" * 32,
        kafka_bootstrap=servers.kafka_bootstrap,
        mongo_url=servers.mongo_url,
        mongo_database=f"t{secrets.token_hex(4)}",
    )
    event = DeliveryDeferred("dlv", 0, 0, Handover(0, Work("app", "ep", "msg", "ping", b"", 0)))
    with closing(Mongo(settings, Health(), "")) as mongo:
        store = Store(mongo, 0)
        for positions in batches:
            changes = Changes()
            for position in positions:
                changes.fold(event, position)
            await store.apply(changes)
        assert await store.tickets(["dlv"]) == {2}
