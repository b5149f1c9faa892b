"""Lists and counts over two weeks of history, against a brute-force answer."""

import csv
import io
import json
import random
import signal
from collections import Counter
from dataclasses import dataclass

import pytest

from hookledger_cli.refill import connected, fold_history
from hookledger_common.clock import DAY_MS, now_ms, to_datetime
from hookledger_common.events import MessageAccepted
from hookledger_common.ids import delivery_id, time_of
from hookledger_common.reasons import Reason
from hookledger_query.recount import miscounts
from hookledger_query.sweeper import Sweeper
from tests.support.backdating import ledger_of, settings_of
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

SEED = 20270102
URL = "http://127.0.0.1:9/"
HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def cluster(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    with Cluster(servers, folder, services=("ingest", "query")) as running:
        yield running
        assert not any("Traceback" in each.log for each in running.replicas), running["query"].log


@pytest.fixture
async def ledger(cluster):
    async with ledger_of(cluster) as opened:
        yield opened


@dataclass
class Sent:
    message: MessageAccepted
    endpoint: str
    status: str = "pending"
    reason: str | None = None

    @property
    def id(self):
        return delivery_id(self.message.id, self.endpoint)

    def conclude(self, ledger, chance):
        reasons = [None, Reason.SERVER_ERROR, Reason.TLS_ERROR]
        (self.reason,) = chance.choices(reasons, [800, 199, 1])
        retry = bool(self.reason) and chance.random() < 0.5
        self.status = "pending" if retry else "failed" if self.reason else "success"
        ledger.attempt(self.message, self.endpoint, self.reason, retry=retry)

    def meets(self, filters):
        message, at_ms = self.message, time_of(self.message.id)
        facts = {"app": message.app, "context": message.context, **vars(self)}
        return (
            all(facts[name] == value for name, value in filters.items() if name in facts)
            and filters.get("since", 0) <= at_ms <= filters.get("until", at_ms)
            and filters.get("event_type", "") in message.event_type
            and filters.get("channel") in (None, *message.channels)
        )


def instant(at_ms):
    return to_datetime(at_ms).isoformat()


async def get(hl, route, **params):
    times = {name: instant(params[name]) for name in ("since", "until") if name in params}
    response = await hl.http.get(route, params=params | times)
    assert response.status_code == 200, response.text
    return response.json()


async def new_endpoints(hl, app, count):
    return [(await hl.create_endpoint(app, URL)).id for _ in range(count)]


def scatter(ledger, chance, apps):
    """A thin spread over thirteen days, and one burst that splits nodes down to the leaves."""
    start_ms, sent = now_ms() - 13 * DAY_MS, []
    times = [start_ms + chance.randrange(13 * DAY_MS) for _ in range(60)]
    for at_ms in times + [times[0] + chance.randrange(2000) for _ in range(3000)]:
        app = chance.choice(list(apps))
        message = ledger.accept(
            *(app, apps[app], at_ms, *chance.choices(["a.b", "axb", "rare"], [500, 500, 2])),
            channels=chance.choice([(), ("x",), ("x", "y")]),
            context=chance.choice(["default", "staging"]),
        )
        sent += [Sent(message, endpoint) for endpoint in message.endpoints]
    for each in chance.sample(sent, len(sent) * 9 // 10):
        each.conclude(ledger, chance)
    return sent


def any_filters(chance, sent):
    near = [time_of(each.message.id) for each in chance.choices(sent[:150], k=2)]
    one = chance.choice(sent)
    choices = {
        "endpoint": [one.endpoint],
        "status": ["pending", "success", "failed"],
        "reason": ["server_error", "tls_error", "expired"],
        "event_type": ["a.", "b", "rar", ".*"],
        "channel": ["x", "y", "absent"],
        "context": ["default", "staging"],
        "since": [min(near)],
        "until": [max(near)],
    }
    names = chance.sample(sorted(choices), chance.randrange(4))
    return {"app": one.message.app} | {name: chance.choice(choices[name]) for name in names}


async def agree(hl, chance, sent, rounds):
    for _ in range(rounds):
        filters = any_filters(chance, sent)
        loose = {name: value for name, value in filters.items() if name != "status"}
        counts = Counter(each.status for each in sent if each.meets(loose))
        summary = await get(hl, "/delivery/summary", **filters)
        assert +Counter({s: summary[s] for s in ("pending", "success", "failed")}) == counts, (
            filters
        )
        order = chance.choice(["ascending", "descending"])
        ids = sorted((e.id for e in sent if e.meets(filters)), reverse=order == "descending")
        skip = chance.choice([0, chance.randrange(len(ids) + 1)])
        cursor = ids[skip - 1] if skip else ""
        page = await get(hl, "/delivery", **filters, order=order, iterator=cursor)
        assert [row["id"] for row in page["data"]] == ids[skip : skip + 50], filters
        assert page["done"] == (len(ids) <= skip + 50)


async def examined(cluster, ledger, hl, route, **params):
    """How many keys and rows of history MongoDB looked at for this request."""
    database = ledger.model.deliveries.database
    await get(hl, route, **params)
    await database.command("profile", 2)
    await get(hl, route, **params)
    await database.command("profile", 0)
    tables = [f"{cluster.prefix}.{name}" for name in ("messages", "deliveries", "attempts")]
    steps = await database["system.profile"].find({"ns": {"$in": tables}}).to_list(None)
    await database["system.profile"].drop()
    return sum(max(step.get("keysExamined", 0), step.get("docsExamined", 0)) for step in steps)


async def test_answers_are_exact_and_read_little_whatever_happens(cluster, ledger, hl):
    print("seed", SEED)
    chance = random.Random(SEED)
    ids = [(await hl.create_app("Acme")).id for _ in range(2)]
    apps = {app: await new_endpoints(hl, app, 2) for app in ids}
    sent = scatter(ledger, chance, apps)
    await ledger.write()
    await agree(hl, chance, sent, 5)
    await ledger.count()
    await agree(hl, chance, sent, 30)

    for route, params, at_most in [
        ("/delivery/summary", {}, 0),
        ("/delivery/summary", {"event_type": "a", "channel": "y", "interval": "hour"}, 0),
        ("/delivery", {"event_type": "absent"}, 0),
        ("/delivery", {"event_type": "rare"}, 150),
        ("/delivery", {"reason": "tls_error"}, 150),
        ("/delivery", {"app": ids[0]}, 500),
        ("/attempt", {"reason": "tls_error"}, 150),
        (f"/app/{ids[0]}/msg", {"channel": "absent"}, 0),
        (f"/app/{ids[0]}/msg", {"tag": "absent"}, 0),
    ]:
        assert await examined(cluster, ledger, hl, route, **params) <= at_most, (route, params)

    # Old deliveries end while query is down, and then it folds the whole log a second time.
    for each in chance.sample([each for each in sent if each.status == "pending"], 100):
        each.conclude(ledger, chance)
    await cluster["query"].stop(signal.SIGKILL)
    await ledger.model.bookmarks.delete_many({})
    await cluster["query"].start().healthy()
    await ledger.write()
    await hl.delete_endpoint(ids[0], erased := apps[ids[0]][0])
    sent = [each for each in sent if each.endpoint != erased]
    await agree(hl, chance, sent, 5)

    async def swept():
        return not await ledger.model.deliveries.find_one({"endpoint": erased})

    await eventually(swept)
    await ledger.count()
    await agree(hl, chance, sent, 10)
    assert [fault async for fault in miscounts(ledger.model)] == []
    lines = (await hl.http.get("/delivery", params={"app": ids[0], "format": "jsonl"})).text
    ours = sorted((each.id for each in sent if each.message.app == ids[0]), reverse=True)
    assert [json.loads(line)["id"] for line in lines.splitlines()] == ours


async def test_dates_cover_whole_utc_days_and_instants_both_ends(ledger, hl, app):
    endpoints = await new_endpoints(hl, app, 1)
    midnight = (now_ms() // DAY_MS - 3) * DAY_MS
    for offset_ms in (-1, 0, DAY_MS - 1, DAY_MS):
        ledger.accept(app, endpoints, midnight + offset_ms)
    await ledger.write()
    day = to_datetime(midnight).date()
    for query, total in [
        (f"since={day}&until={day}", 2),
        (f"until={day}T00:00:00Z", 2),
        (f"since={day}T02:00:00+02:00", 3),
        (f"since={day}T00:00:00.0001Z", 2),
        ("since=0001-01-01&until=9999-12-31", 4),
    ]:
        assert (await hl.http.get(f"/delivery/summary?app={app}&{query}")).json()["total"] == total


async def test_reliability_and_failures_by_reason(ledger, hl, app):
    busy, idle = await new_endpoints(hl, app, 2)
    hour_ms = (now_ms() // HOUR_MS - 2) * HOUR_MS
    for number in range(1, 21):
        reason = Reason.TIMED_OUT if number <= 2 else None
        ledger.attempt(ledger.accept(app, [busy], hour_ms + number), busy, reason, ms=number)
    old = ledger.accept(app, [busy, idle], hour_ms - 3 * DAY_MS)
    ledger.attempt(old, busy, Reason.REJECTED, retry=True, ms=1, after_ms=3 * DAY_MS + HOUR_MS)
    await ledger.write()
    await ledger.count()

    first, second = (await get(hl, f"/app/{app}/reliability"))["data"]
    figures = ("successRate", "badge", "attempts", "p95Ms")
    assert [first[name] for name in figures] == [0.9, "amber", 21, 19]
    assert [second[name] for name in figures] == [None, "idle", 0, None]
    assert second["oldestPendingAt"] == instant(time_of(old.id)).replace("+00:00", "Z")
    span = {"since": hour_ms - 1, "until": hour_ms + HOUR_MS + 5}
    hours = (await get(hl, "/delivery/summary", app=app, interval="hour", **span))["failedAttempts"]
    assert [hour["byReason"] for hour in hours] == [{}, {"timed_out": 2}, {"rejected": 1}]


async def test_retention_hides_on_time_then_sweeps_and_nothing_revives(cluster, ledger, hl, app):
    (endpoint,) = await new_endpoints(hl, app, 1)

    def aged(days, reason=None, retry=False, **fields):
        message = ledger.accept(app, [endpoint], now_ms() - int(days * DAY_MS), **fields)
        return message.id, ledger.attempt(message, endpoint, reason, retry=retry)

    kept = [
        aged(13.9, payload_kept_ms=1),
        aged(15, Reason.EXPIRED),
        aged(17, Reason.REJECTED, True),
    ]
    gone = [aged(14.001), aged(15, Reason.REJECTED), aged(16.001, Reason.EXPIRED)]
    await ledger.write()
    messages, attempts = map(list, zip(*kept, strict=True))

    async def check_api():
        assert [row["msgId"] for row in (await get(hl, "/delivery", app=app))["data"]] == messages
        assert [row["id"] for row in (await get(hl, "/attempt", app=app))["data"]] == attempts
        assert (await hl.summary(app=app)).total == 3
        (listed,) = (await get(hl, f"/app/{app}/msg"))["data"]
        assert listed["payload"] == {"expired": True}
        for group, status in ((kept, 200), (gone, 404)):
            for message, _ in group:
                assert (await hl.http.get(f"/app/{app}/msg/{message}")).status_code == status

    async def check_rows(model):
        assert set(await model.messages.distinct("_id", {"app": app})) == set(messages)
        assert set(await model.attempts.distinct("_id", {"app": app})) == set(attempts)
        assert await model.deliveries.count_documents({"app": app}) == 3

    await check_api()
    await Sweeper(ledger.runtime).drop_outlived()
    await check_rows(ledger.model)
    await check_api()
    async with connected(settings_of(cluster), collection_prefix="again_") as again:
        await fold_history(again)
        await check_rows(again.read_model)
        assert not await again.read_model.recounts.find_one()


async def test_export_keeps_text_from_becoming_a_formula(hl, app):
    payload = b'{"a":\r\n 1.10, "b": "x\\ny"}'
    await hl.publish(app, "-1", payload, event_id="-2")
    table = await hl.http.get(f"/app/{app}/msg?format=csv")
    (row,) = csv.DictReader(io.StringIO(table.text, newline=""))
    assert (row["eventType"], row["eventId"], row["payload"]) == ("'-1", "'-2", payload.decode())
    (line,) = (await hl.http.get(f"/app/{app}/msg?format=jsonl")).text.splitlines()
    assert line.endswith('"payload":{"a": 1.10, "b": "x\\ny"}}')
    empty = await hl.http.get(f"/attempt?app={app}&format=csv")
    assert "payloadHash" in next(csv.reader(empty.text.splitlines()))
