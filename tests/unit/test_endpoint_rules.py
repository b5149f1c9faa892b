"""What an edit does to the parts of an endpoint that the API cannot set or does not show."""

import pytest
from msgspec.structs import replace

from hookledger_common.config import Config
from hookledger_common.entities import Endpoint, FormerSecret
from hookledger_common.settings import Settings
from hookledger_ingest import endpoints

ENDPOINT = Endpoint(id="ep", app="app", secret="first", updated_ms=0, url="http://127.0.0.1:9/")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"paused": False}, None), ({"paused": None}, None), ({"paused": True}, "410"), ({}, "410")],
)
def test_cause_of_a_pause_lasts_until_resumed(fields, cause):
    paused = replace(ENDPOINT, paused=True, paused_because="410")
    (saved,) = endpoints.change(Config(), paused, fields, Settings.model_construct()).saved
    assert saved.paused_because == cause


def test_no_earlier_secret_outlasts_the_latest_grace():
    ended = replace(ENDPOINT, former_secrets=(FormerSecret(secret="ended", until_ms=1),))
    (second,) = endpoints.rotate(ended, "second", None).saved
    day_on = second.updated_ms + 86_400_000
    assert second.former_secrets == (FormerSecret(secret="first", until_ms=day_on),)
    (third,) = endpoints.rotate(second, "third", 60).saved
    left_ms = {each.secret: each.until_ms - third.updated_ms for each in third.former_secrets}
    assert left_ms == {"second": 60_000, "first": 60_000}
    assert endpoints.rotate(third, "fourth", 0).saved[0].former_secrets == ()
