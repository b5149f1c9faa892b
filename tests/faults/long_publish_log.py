"""What the publish log promises that needs a cluster of its own."""

from pymongo import MongoClient

from hookledger_cli.ports import free_ports
from hookledger_common.clock import now_ms
from tests.support.backdating import ledger_of
from tests.support.cluster import Cluster
from tests.support.waiting import eventually


async def test_a_503_is_logged_and_a_rebuild_gives_the_same_log(servers, tmp_path):
    with Cluster(servers, tmp_path) as cluster:
        away = f"mongodb://127.0.0.1:{free_ports(1)[0]}"
        cut_off = cluster.add("ingest", mongo_url=away)

        async def has_started():
            return (await cut_off.checks()).get("config", "starting") is None

        await eventually(has_started, 60)
        async with cluster.client() as hl, cluster.client(cut_off) as other:
            app = (await hl.create_app("Acme")).id
            body = {"eventType": "ping", "eventId": "e1", "payload": {}}
            answers = [await c.http.post(f"/app/{app}/msg", json=body) for c in (other, hl, hl)]
            assert [answer.status_code for answer in answers] == [503, 202, 409]
            await hl.http.delete(f"/app/{app}/msg/e1/content")

            async def entries(**params):
                return (await hl.http.get("/publish", params=params)).json().get("data", [])

            async def complete():
                return len(found := await entries()) == 3 and found

            before = await eventually(complete)
            (entry,) = await entries(outcome="server_error")
            assert (entry["statusCode"], entry["appId"], entry["body"]) == (503, app, None)

            await cluster.remove(cut_off)
            for replica in cluster.replicas:
                await replica.stop()
            status, output = await cluster.command("rebuild", "--yes")
            assert status == 0, output
            await cluster["ingest"].start().healthy()
            assert await entries() == before


async def test_rare_and_absent_values_read_few_rows(servers, tmp_path):
    with (
        Cluster(servers, tmp_path, services=("ingest", "query")) as cluster,
        MongoClient(servers.mongo_url) as mongo,
    ):
        async with cluster.client() as hl, ledger_of(cluster) as ledger:
            app, start_ms = (await hl.create_app("Acme")).id, now_ms() - 7_200_000
            used, unused = [(await hl.create_endpoint(app, "https://a.test/")).id for _ in "ab"]
            rare = ledger.accept(app, [used], start_ms, publisher="rare", context="rare").id
            for number in range(10_000):
                ledger.accept(app, [], start_ms + 100 * number)
            await ledger.write()
            await ledger.count()

            database = mongo[cluster.prefix]
            database.command("profile", 2)
            for name, value, expected in [
                *[("publisher", "rare", [rare]), ("publisher", "absent", [])],
                *[("context", "rare", [rare]), ("context", "absent", [])],
                *[("endpoint", used, [rare]), ("endpoint", unused, [])],
                *[("id", rare, [rare]), ("outcome", "error", [])],
            ]:
                page = (await hl.http.get("/publish", params={name: value})).json()
                assert [entry["id"] for entry in page["data"]] == expected
            reads = database.system.profile.find({"ns": f"{cluster.prefix}.messages"})
            assert 0 < sum(r.get("keysExamined", 0) + r.get("docsExamined", 0) for r in reads) < 100
