"""Which endpoints get a message: event types, contexts, channels, bundles and connections."""

import pytest

from tests.integration.test_configuration import status_of
from tests.support.ledger import accepted
from tests.support.waiting import collect, eventually, finished


@pytest.fixture
def add(hl, app, receiver):
    async def add(name, **fields):
        return await hl.create_endpoint(app, receiver.url(), uid=name, name=name, **fields)

    return add


@pytest.fixture
def reached(hl, app):
    """Publishes, and gives the names of the endpoints that have a delivery."""

    async def reached(event_type="ping", **fields):
        message = await hl.publish(app, event_type, {}, **fields)
        names = {each.id: each.name for each in await collect(hl.endpoints(app))}
        deliveries = await collect(hl.deliveries(app=app, msg=message.id))
        return sorted(names[each.endpoint_id] for each in deliveries)

    return reached


def switches(connections):
    return {each.name: each.enabled for each in connections.data}


async def test_event_type_context_and_channel_must_all_match(add, reached):
    await add("all")
    await add("exact", event_types=["order.paid"])
    await add("prefix", filter_types=["order.*"])
    await add("staging", contexts=["staging"])
    await add("eu", channels=["eu"], event_types=["order.*"])
    await add("none", channels=[])
    assert await reached("order.paid") == ["all", "exact", "prefix"]
    assert await reached("order.line.added", channels=["us", "eu"]) == ["all", "eu", "prefix"]
    assert await reached("orders.paid", channels=["eu"]) == ["all"]
    assert await reached("order.paid", context="staging") == ["staging"]


async def test_losing_the_last_connection_leaves_no_channel(hl, app, add, reached):
    assert (await add("main")).channels is None
    await hl.connect(app, "main", channels=["eu"])
    assert (await reached(), await reached(channels=["eu"])) == ([], ["main"])
    await hl.disconnect(app, "main", "channel", "eu")
    assert (await hl.get_endpoint(app, "main")).channels == []
    assert await reached(channels=["eu"]) == []
    assert (await hl.summary(app=app)).total == 1
    await hl.update_endpoint(app, "main", channels=None)
    assert await reached() == ["main"]


async def test_bundle_covers_its_channels_once(hl, app, add, reached):
    await add("main", channels=["de"])
    await hl.put_bundle(app, "europe", ["de", "fr"])
    await hl.connect(app, "main", bundles=["europe"])
    assert await reached(channels=["de", "fr"]) == await reached(channels=["fr"]) == ["main"]
    assert await reached(channels=["europe"]) == []
    await hl.put_bundle(app, "europe", ["it"])
    assert (await reached(channels=["fr"]), await reached(channels=["it"])) == ([], ["main"])
    await hl.delete_bundle(app, "europe")
    assert switches(await hl.connections(app, "main")) == {"de": True}


async def test_switched_off_makes_no_delivery_and_the_message_says_so(
    cluster, hl, app, add, reached
):
    main, disabled = await add("main", channels=["a", "b", "c"]), await add("off", disabled=True)
    await add("filtered", event_types=["other"], disabled=True)
    changed = await hl.update_connections(app, "main", channels=["a", "b"], enabled=False)
    assert (switches(changed), changed.left_off) == ({"a": False, "b": False, "c": True}, 0)
    assert (await reached(channels=["a"]), await reached(channels=["a", "c"])) == ([], ["main"])
    said = [message.switched_off for message in await accepted(cluster, app)]
    assert said == [(main.id, disabled.id), (disabled.id,)]

    await hl.update_connections(app, "main", channels=["a"], enabled=True)
    await hl.update_endpoint(app, "off", disabled=False)
    assert await reached(channels=["a"]) == ["main", "off"]
    assert (await hl.summary(app=app)).total == 3


async def test_switching_a_connection_off_fails_what_waits_for_it(hl, app, add, receiver):
    receiver.respond = lambda request: 500
    await add("main", channels=["a"], policy="hourly")
    message = await hl.publish(app, "ping", {}, channels=["a"])
    await eventually(lambda: collect(hl.attempts(app, message.id)))
    await hl.update_connections(app, "main", channels=["a"], enabled=False)
    (delivery,) = await finished(hl, app)
    assert (delivery.reason, len(receiver.requests)) == ("switched_off", 1)


async def test_erasing_a_connection_spares_what_another_still_covers(hl, app, add):
    await add("main", channels=["a", "b"])
    await hl.publish(app, "ping", {}, channels=["a"])
    kept = [(await hl.publish(app, "ping", {}, channels=c)).id for c in (["a", "b"], ["b"])]
    await finished(hl, app, 3)
    await hl.disconnect(app, "main", "channel", "a", erase_history=True)
    left = await collect(hl.deliveries(app=app, order="ascending"))
    assert [each.msg_id for each in left] == kept


async def test_limit_counts_switched_on_connections_of_every_kind(hl, app, add):
    await hl.update_app(app, max_connections=3)
    await hl.create_endpoint(app, kind="slack", uid="chat", channels=["a"])
    await add("main")
    made = await hl.connect(app, "main", channels=["a", "b", "c", "d"])
    assert (switches(made), made.left_off) == ({"a": True, "b": True, "c": False, "d": False}, 2)
    assert (await hl.create_endpoint(app, kind="discord", channels=["a"])).connections_off == 1

    await hl.update_connections(app, "chat", channels=["a"], enabled=False)
    made = await hl.update_connections(app, "main", channels=["a", "c", "d"], enabled=True)
    assert (switches(made), made.left_off) == ({"a": True, "b": True, "c": True, "d": False}, 1)


async def test_editing_channels_keeps_bundles_switches_and_layouts(hl, app, add, receiver):
    await add("main")
    await hl.put_bundle(app, "all", ["z"])
    await hl.connect(app, "main", channels=["a", "b"], bundles=["all"], layout="full")
    await hl.update_connections(app, "main", channels=["a"], enabled=False)
    assert (await hl.update_endpoint(app, "main", channels=["a", "c", "c"])).channels == ["a", "c"]
    found = [(c.name, c.enabled, c.layout) for c in (await hl.connections(app, "main")).data]
    assert found == [("a", False, "full"), ("c", True, "summary"), ("all", True, "full")]
    await hl.http.put(f"/app/{app}/endpoint/main", json={"url": receiver.url()})
    assert switches(await hl.connections(app, "main")) == {"all": True}


async def test_channels_and_bundles_show_their_connections(hl, app, add):
    main = await add("main", channels=["a:1", "b@2"])
    await hl.put_channel(app, "a:1", " First ")
    await hl.put_bundle(app, "both", ["a:1", "c"], "Both")
    await hl.connect(app, "main", bundles=["both"], layout="link")
    listed = await collect(hl.channels(app, order="ascending", limit=1))
    assert [(c.name, c.title) for c in listed] == [("a:1", "First"), ("b@2", ""), ("c", "")]
    channel = (await hl.http.get(f"/app/{app}/channel/a:1")).json()
    assert (channel["bundles"], channel["connections"][0]["endpointId"]) == (["both"], main.id)
    bundle = (await hl.http.get(f"/app/{app}/bundle/both")).json()
    assert [each["layout"] for each in bundle["connections"]] == ["link"]
    assert (await hl.http.put(f"/app/{app}/bundle/both", json=bundle)).status_code == 200

    await hl.delete_channel(app, "a:1")
    assert (await hl.http.get(f"/app/{app}/channel/a:1")).status_code == 404
    assert (await hl.get_endpoint(app, "main")).channels == ["b@2"]
    assert [each.channels for each in await collect(hl.bundles(app))] == [["c"]]


async def test_bad_connection_changes_nothing(hl, app, add):
    await add("main", channels=["a"])
    for bad in ({}, {"channels": ["a b"]}, {"channels": ["b"], "bundles": ["unknown"]}):
        assert await status_of(hl.connect(app, "main", **bad)) == 422
    assert await status_of(hl.connect(app, "main", channels=[f"c{n}" for n in range(1000)])) == 409
    both = hl.update_connections(app, "main", channels=["a", "b"], enabled=False)
    assert await status_of(both) == 404
    assert await status_of(hl.disconnect(app, "main", "bundle", "a")) == 404
    assert await status_of(hl.delete_bundle(app, "a")) == 404
    assert switches(await hl.connections(app, "main")) == {"a": True}
