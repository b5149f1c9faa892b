"""The read routes shared with Svix, through its own SDK."""

import json
from datetime import timedelta

import pytest
import svix.api as sdk
from svix.models import MessageStatus, StatusCodeClass

from tests.support.cluster import TOKEN
from tests.support.waiting import finished


@pytest.fixture
async def svix(cluster):
    client = sdk.SvixAsync(TOKEN, sdk.SvixOptions(server_url=cluster["ingest"].url))
    yield client
    await client._httpx_client.aclose()


async def test_sdk_reads_messages_deliveries_and_attempts(hl, svix, app, receiver):
    receiver.respond = lambda request: json.loads(request.body)["answer"]
    endpoint = (await hl.create_endpoint(app, receiver.url() + "?token=hush", policy="none")).id
    good = await hl.publish(app, "a.good", {"answer": 200}, channels=["news"], event_id="one")
    await finished(hl, app)
    bad = await hl.publish(app, "a.bad", {"answer": 503}, tags=["red"])
    await finished(hl, app, 2)
    attempts = svix.message_attempt

    for filters, expected in [
        ({}, [bad, good]),
        ({"event_types": ["a.good", "other"]}, [good]),
        ({"channel": "news"}, [good]),
        ({"tag": "red"}, [bad]),
        ({"tag": "red", "channel": "news"}, []),
        ({"before": bad.timestamp}, [good]),
        ({"after": bad.timestamp - timedelta(microseconds=1)}, [bad]),
        ({"status": MessageStatus.FAIL}, [bad]),
        ({"status": MessageStatus.SUCCESS}, [good]),
        ({"status": MessageStatus.CANCELED}, []),
    ]:
        ids = [message.id for message in expected]
        if "status" not in filters:
            page = await svix.message.list(app, sdk.MessageListOptions(**filters))
            assert [row.id for row in page.data] == ids, filters
        options = sdk.MessageAttemptListAttemptedMessagesOptions(**filters)
        page = await attempts.list_attempted_messages(app, endpoint, options)
        assert [row.id for row in page.data] == ids, filters
        options = sdk.MessageAttemptListByEndpointOptions(**filters, with_msg=True)
        page = await attempts.list_by_endpoint(app, endpoint, options)
        assert [row.msg.id for row in page.data] == ids, filters

    for code_class, count in ((StatusCodeClass.CODE5XX, 1), (StatusCodeClass.CODE_NONE, 0)):
        options = sdk.MessageAttemptListByMsgOptions(status_code_class=code_class)
        assert len((await attempts.list_by_msg(app, bad.id, options)).data) == count
    (attempt,) = (await attempts.list_by_msg(app, "one")).data
    assert await attempts.get(app, good.id, attempt.id) == attempt
    assert (await hl.http.get(f"/app/{app}/msg/{bad.id}/attempt/{attempt.id}")).status_code == 404
    (destination,) = (await attempts.list_attempted_destinations(app, bad.id)).data
    assert (destination.id, destination.status) == (endpoint, MessageStatus.FAIL)
    assert "hush" not in destination.url + attempt.url
    stats = await svix.endpoint.get_stats(app, endpoint)
    assert (stats.success, stats.fail, stats.pending) == (1, 1, 0)
