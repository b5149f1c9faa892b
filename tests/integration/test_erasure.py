"""What is erased leaves the API at once and MongoDB soon, and folding again brings nothing back."""

import bson

from hookledger_cli.refill import connected, fold_history
from hookledger_common.clock import now_ms
from tests.support.backdating import ledger_of, settings_of
from tests.support.cluster import Cluster
from tests.support.waiting import collect, eventually, finished


async def stored(model, app):
    tables = (model.messages, model.deliveries, model.attempts)
    return b"".join(
        [bson.encode(row) for table in tables async for row in table.find({"app": app})]
    )


async def test_erased_history_is_gone_for_good(servers, tmp_path, receiver):
    with Cluster(servers, tmp_path, services=("ingest", "dispatcher", "query")) as cluster:
        async with cluster.client() as hl, ledger_of(cluster) as ledger:
            app, other = [(await hl.create_app(name)).id for name in ("Acme", "Gone")]
            kept = (await hl.create_endpoint(app, receiver.url(), channels=["x", "y"])).id
            deleted = (await hl.create_endpoint(app, receiver.url())).id
            await hl.create_endpoint(other, receiver.url())
            await hl.publish(other, "ping", {})
            lost = await hl.publish(app, "ping", {}, channels=["x"])
            both = await hl.publish(app, "ping", {"card": "private"}, channels=["x", "y"])
            rows = await finished(hl, app, 4) + await finished(hl, other)
            (survivor,) = (r for r in rows if (r.msg_id, r.endpoint_id) == (both.id, kept))
            (erased,) = (r for r in rows if (r.msg_id, r.endpoint_id) == (lost.id, kept))
            doomed = [r.id.encode() for r in rows if r.app_id == app and r is not survivor]
            traces = [b"private", b"content-length", *doomed]
            before = (await stored(ledger.model, app)).lower()
            assert all(trace in before for trace in traces)

            connections, message = (
                f"/app/{app}/endpoint/{kept}/connection",
                f"/app/{app}/msg/{both.id}",
            )
            for route in (
                f"{message}/content",
                f"{message}/attempt/{survivor.attempts[0].id}/content",
                f"/app/{other}",
                f"/app/{app}/endpoint/{deleted}",
                f"{connections}/channel/x?erase_history=true",
            ):
                assert (await hl.http.delete(route)).status_code == 204
            assert (await hl.summary()).total == 1
            assert [row.id for row in await collect(hl.deliveries())] == [survivor.id]
            assert (await hl.http.get(f"/delivery/{erased.id}")).status_code == 404
            (attempt,) = (await hl.http.get("/attempt")).json()["data"]
            assert attempt["response"] == '{"expired": true}'
            assert (await hl.http.get(message)).json()["payload"] == {"expired": True}

            await hl.http.post(connections, json={"channels": ["x"]})
            await hl.publish(app, "ping", {}, channels=["x"])
            (_, later) = await finished(hl, app, 2)
            await hl.http.delete(
                f"/app/{app}/msg/{later.msg_id}/attempt/{later.attempts[0].id}/content"
            )

            async def is_clean(model=ledger.model):
                left = (await stored(model, app)).lower()
                return not (any(trace in left for trace in traces) or await stored(model, other))

            await eventually(is_clean)
            assert (await hl.summary()).total == 2
            async with connected(settings_of(cluster), collection_prefix="again_") as again:
                await fold_history(again)
                assert await is_clean(again.read_model)
                assert await again.read_model.deliveries.count_documents({}) == 2


async def test_service_sweeps_payloads_and_then_rows_as_their_time_comes(servers, tmp_path):
    services, days = ("ingest", "query"), 4 / 86_400
    with Cluster(servers, tmp_path, services=services, retention_days=days) as cluster:
        async with cluster.client() as hl, ledger_of(cluster) as ledger:
            app = (await hl.create_app("Acme")).id
            await hl.publish(app, "ping", {})
            # Dated ahead, so that only its payload runs out, however slow this machine is.
            brief = ledger.accept(app, [], now_ms() + 600_000, payload_kept_ms=-598_000)
            await ledger.write()

            async def only_the_husk_is_left():
                rows = await ledger.model.messages.find().to_list(None)
                return [(row["_id"], b"{}" in row["event"]) for row in rows] == [(brief.id, False)]

            await eventually(only_the_husk_is_left)
