"""An app with one of everything, and keys of every kind."""

import re
from dataclasses import dataclass

from tests.support.waiting import finished


@dataclass
class Tenant:
    app: str
    endpoint: str
    msg: str
    delivery: str
    attempt: str

    @property
    def ids(self):
        return list(vars(self).values())

    def fill(self, template, **overrides):
        """The path with this tenant's ids, and names that nothing has for the other parameters."""
        values = vars(self) | {"kind": "channel"} | overrides
        return re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], "absent"), template)


async def make_tenant(hl, url, **endpoint_fields):
    app = (await hl.create_app("Acme")).id
    endpoint = await hl.create_endpoint(app, url, policy="none", **endpoint_fields)
    message = await hl.publish(app, "ping", {})
    (delivery,) = await finished(hl, app)
    return Tenant(app, endpoint.id, message.id, delivery.id, delivery.attempts[0].id)


async def make_key(hl, role, app=None, **fields):
    """`viewer` is a read-only portal token. Returns the API's answer."""
    if role in ("portal", "viewer"):
        body = {"readOnly": role == "viewer"} | fields
        response = await hl.http.post(f"/auth/app-portal-access/{app}", json=body)
    else:
        apps = [app] if role == "publisher" else []
        response = await hl.http.post(
            "/key", json={"role": role, "name": role, "apps": apps} | fields
        )
    return response.raise_for_status().json()


def bearer(key):
    return {"authorization": f"Bearer {key['token']}"}


async def routes_of(hl):
    """Each route in the OpenAPI document, as `METHOD /path`."""
    paths = (await hl.http.get("/openapi.json")).json()["paths"]
    return [f"{m.upper()} {path.removeprefix('/api/v1')}" for path in paths for m in paths[path]]
