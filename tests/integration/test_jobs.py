"""Reported jobs, through the API."""

import asyncio
import json
import secrets
from datetime import UTC, datetime, timedelta

import pytest

from hookledger import HookledgerError, Job, JobRetry
from tests.support.kafka import records
from tests.support.tenants import bearer, make_key
from tests.support.waiting import collect, eventually

FETCH = Job(id="f", kind="fetch", subject="http://127.0.0.1:9/feed?token=hunter22", channel="news")
EXTRACTION = Job(id="e", kind="extraction", subject="http://127.0.0.1:9/a", input={"item": 7})
UPLOAD = Job(id="u", kind="upload", subject="widget", channel="news")


async def shorten(hl, app, *delays):
    await hl.put_policy(name := f"jobs-{secrets.token_hex(4)}", delays)
    await hl.update_app(app, job_policy=name)
    return name


async def announced(cluster, app, count):
    async def enough():
        retries = map(JobRetry.model_validate_json, await records(cluster, "job-retries"))
        ours = [retry for retry in retries if retry.app_id == app]
        return len(ours) >= count and ours

    return await eventually(enough)


def standing(job):
    return job.status, job.attempt_count, job.max_attempts


async def test_jobs_share_the_timeline_and_stay_out_of_the_rest(hl, app, receiver):
    endpoint = await hl.create_endpoint(app, receiver.url())
    await hl.publish(app, "ping", {})
    await receiver.wait_for(1)
    fetch = await hl.report_job(app, FETCH, result={"messagesAdded": 3})
    await hl.report_job(app, EXTRACTION, error="no")
    await hl.report_job(app, UPLOAD, result={"bytes": 512})
    await hl.report_job(app, FETCH.model_copy(update={"id": "f2"}), error="no")

    async def listed(**filters):
        return [row.job_id for row in await collect(hl.deliveries(app=app, **filters))]

    assert await listed() == ["f2", "u", "e", "f", None]
    assert await listed(kind="fetch") == ["f2", "f"]
    assert await listed(status="failed") == ["f2"]
    assert await listed(channel="news", status="success") == ["u", "f"]
    assert await listed(event_type="extract") == ["e"]
    assert await listed(endpoint=endpoint.id) == [None]
    assert await listed(until="2020-01-01") == []
    summary = await hl.summary(app=app)
    counts = {kind: (c.success, c.failed, c.pending) for kind, c in summary.by_kind.items()}
    assert summary.total == 5
    assert [counts[k] for k in ("fetch", "extraction", "upload")] == [
        (1, 1, 0),
        (0, 0, 1),
        (1, 0, 0),
    ]

    detail = (await hl.http.get(f"/delivery/{fetch.delivery_id}")).json()
    assert detail["subject"].startswith("http://127.0.0.1:9/feed?token=")
    assert "hunter22" not in detail["subject"]
    assert (detail["result"], detail["input"]) == ({"messagesAdded": 3}, {})
    assert detail["endpointId"] is detail["responseStatusCode"] is detail["error"] is None
    assert not [name for name in detail["attempts"][0] if "response" in name]
    export = await hl.http.get("/delivery", params={"app": app, "format": "csv"})
    assert len(export.text.splitlines()) == 6

    async def delivered():
        return (await hl.summary(app=app)).by_kind["webhook"].success

    await eventually(delivered)
    assert len((await hl.http.get("/attempt", params={"app": app})).json()["data"]) == 1
    (figures,) = (await hl.http.get(f"/app/{app}/reliability")).json()["data"]
    assert (figures["success"], figures["failed"], figures["attempts"]) == (1, 0, 1)
    replay = {"app": app, "select": "all", "since": "2020-01-01", "dryRun": True}
    assert (await hl.http.post("/replay", json=replay)).json()["matched"] == 1


async def test_extraction_waits_an_hour_then_two_and_then_fails(hl, app):
    for number, hours in ((1, 1), (2, 2)):
        job = await hl.report_job(app, EXTRACTION, error="no")
        assert standing(job) == ("pending", number, 3)
        assert 0.75 < (job.next_attempt_at - datetime.now(UTC)) / timedelta(hours=hours) <= 1.2
    job = await hl.report_job(app, EXTRACTION, error="no")
    assert standing(job) == standing(await hl.get_job(job.delivery_id)) == ("failed", 3, 3)
    with pytest.raises(HookledgerError, match="has ended"):
        await hl.report_job(app, EXTRACTION)


async def test_each_retry_is_announced_and_a_manual_one_adds_an_attempt(cluster, hl, app, receiver):
    listener = await hl.create_endpoint("operator", receiver.url(), event_types=["job.retry"])
    policy = await shorten(hl, app, 0.05, 0.05)
    for number in (1, 2):
        await hl.report_job(app, EXTRACTION, error="no")
        await announced(cluster, app, number)
    id_ = (await hl.report_job(app, EXTRACTION, error="no")).delivery_id

    assert (await hl.http.post(f"/delivery/{id_}/retry")).status_code == 202
    assert standing(await hl.get_job(id_)) == ("pending", 3, 4)
    retries = await announced(cluster, app, 3)
    assert [(r.attempt, r.trigger) for r in retries] == [
        (2, "policy"),
        (3, "policy"),
        (4, "manual"),
    ]
    assert {(r.id, r.subject, r.input["item"]) for r in retries} == {("e", EXTRACTION.subject, 7)}
    await hl.report_job(app, retries[-1], result={"characters": 9})
    job = await hl.get_job(id_)
    assert (*standing(job), job.error) == ("success", 4, 4, None)
    assert [(each.trigger, each.outcome) for each in job.attempts] == [
        ("initial", "retrying"),
        ("policy", "retrying"),
        ("policy", "failed"),
        ("manual", "delivered"),
    ]

    def alerted():
        data = [json.loads(request.body)["data"] for request in receiver.requests]
        return {each["attempt"] for each in data if each["deliveryId"] == id_} == {2, 3, 4}

    await eventually(alerted)
    await hl.delete_endpoint("operator", listener.id)
    with pytest.raises(HookledgerError, match="still uses"):
        await hl.delete_policy(policy)


async def test_fetch_is_never_retried_and_a_waiting_job_can_be_hurried(cluster, hl, app):
    fetch = await hl.report_job(app, FETCH, error="no")
    upload = await hl.report_job(app, UPLOAD, error="no")
    assert (*standing(fetch), fetch.next_attempt_at) == ("failed", 1, 1, None)
    ids = [fetch.delivery_id, upload.delivery_id]
    for id_ in ids:
        assert (await hl.http.post(f"/delivery/{id_}/retry")).status_code == 409

    bulk = (await hl.http.post("/delivery/retry", json={"ids": ids, "now": True})).json()
    assert (bulk["queued"], list(bulk["reasons"])) == (1, [fetch.delivery_id])
    (retry,) = await announced(cluster, app, 1)
    assert (retry.id, retry.attempt, retry.trigger) == ("u", 2, "manual")
    assert standing(await hl.report_job(app, retry, error="no")) == ("pending", 2, 4)


async def test_report_that_is_sent_twice_is_one_attempt(hl, app):
    sent = (hl.report_job(app, UPLOAD, error="no", idempotency_key="k") for _ in range(3))
    assert len({(job.delivery_id, job.attempt_count) for job in await asyncio.gather(*sent)}) == 1
    with pytest.raises(HookledgerError, match="another body"):
        await hl.report_job(app, UPLOAD, idempotency_key="k")
    with pytest.raises(HookledgerError, match="kind upload"):
        await hl.report_job(app, FETCH.model_copy(update={"id": UPLOAD.id}))
    assert [row.attempt_count for row in await collect(hl.deliveries(app=app))] == [1]


async def test_technical_error_reaches_the_log_alone(cluster, hl, app):
    cause = f"disk-{secrets.token_hex(8)}"
    ids = [(await hl.report_job(app, j, error=cause)).delivery_id for j in (FETCH, UPLOAD)]
    portal = bearer(await make_key(hl, "portal", app))
    shown = [(await hl.http.get(f"/delivery/{id_}", headers=portal)).json() for id_ in ids]
    assert [each["error"] for each in shown] == [
        "The feed could not be read this time.",
        "The channel's file could not be published.",
    ]
    assert cause not in json.dumps(shown)
    assert cause in cluster["ingest"].log
    assert not any(cause.encode() in record for record in await records(cluster, "attempts"))


async def test_jobs_are_their_apps_alone_and_go_with_it(hl, app):
    id_ = (await hl.report_job(app, UPLOAD, error="no")).delivery_id
    other = (await hl.create_app("Other")).id
    assert (await hl.report_job(other, UPLOAD)).delivery_id != id_
    portal = bearer(await make_key(hl, "portal", other))
    assert (await hl.http.get(f"/delivery/{id_}", headers=portal)).status_code == 404
    await hl.delete_app(app)
    assert (await hl.http.get(f"/delivery/{id_}")).status_code == 404


@pytest.mark.parametrize(
    "fault", [{"kind": "sync"}, {"status": "done"}, {"id": ""}, {"input": {"a": "x" * 5000}}]
)
async def test_bad_report_is_refused_by_name(hl, app, fault):
    body = {"id": "j", "kind": "upload", "subject": "rss", "status": "success"} | fault
    response = await hl.http.post(f"/app/{app}/job", json=body)
    assert response.status_code == 422
    assert [each["loc"] for each in response.json()["detail"]] == [["body", *fault]]


async def test_asyncapi_describes_the_retries(cluster, hl):
    document = (await hl.http.get("/asyncapi.json")).json()
    assert cluster.topic("job-retries") in {c["address"] for c in document["channels"].values()}
    assert "deliveryId" in document["components"]["messages"]["JobRetry"]["payload"]["properties"]
