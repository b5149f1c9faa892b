"""The routes that create, change and delete apps, endpoints and policies."""

from fastapi import APIRouter

from hookledger_common.api.models import AppOut, EndpointOut, PolicyOut
from hookledger_common.config_writer import ConfigWriter
from hookledger_common.entities import Policy
from hookledger_common.settings import Settings
from hookledger_ingest import edits
from hookledger_ingest.inputs import (
    AppIn,
    AppPatch,
    EndpointIn,
    EndpointPatch,
    EndpointUpdate,
    Name,
    PolicyIn,
)
from hookledger_ingest.writing import Post, Write

# A PUT resets the fields it omits, as Svix's callers expect, but only those that Svix has.
_APP_PUT = dict.fromkeys(["uid", "metadata"])
_ENDPOINT_PUT = _APP_PUT | dict.fromkeys(["description", "disabled", "event_types", "channels"])


def app_routes(writer: ConfigWriter) -> APIRouter:
    routes = APIRouter(tags=["Apps"])

    @routes.post("/app", status_code=201)
    async def create_app(body: AppIn, write: Post) -> AppOut:
        return AppOut.of(await write.save(writer, lambda c: edits.create_app(c, body.given())))

    @routes.put("/app/{app}")
    async def replace_app(app: str, body: AppIn, write: Write) -> AppOut:
        fields = _APP_PUT | body.given()
        return AppOut.of(await write.save(writer, lambda c: edits.change_app(c, app, fields)))

    @routes.patch("/app/{app}")
    async def patch_app(app: str, body: AppPatch, write: Write) -> AppOut:
        fields = body.given()
        return AppOut.of(await write.save(writer, lambda c: edits.change_app(c, app, fields)))

    @routes.delete("/app/{app}", status_code=204)
    async def delete_app(app: str, write: Write) -> None:
        """Deletes the app, its endpoints and its history."""
        await write.save(writer, lambda c: edits.delete_app(c, app))

    return routes


def endpoint_routes(writer: ConfigWriter, settings: Settings) -> APIRouter:
    routes = APIRouter(prefix="/app/{app}/endpoint", tags=["Endpoints"])

    async def change(app: str, endpoint: str, fields: edits.Fields, write: Write) -> EndpointOut:
        return EndpointOut.of(
            await write.save(
                writer, lambda c: edits.change_endpoint(c, app, endpoint, fields, settings)
            )
        )

    @routes.post("", status_code=201)
    async def create_endpoint(app: str, body: EndpointIn, write: Post) -> EndpointOut:
        fields = body.given()
        return EndpointOut.of(
            await write.save(writer, lambda c: edits.create_endpoint(c, app, fields, settings))
        )

    @routes.put("/{endpoint}")
    async def replace_endpoint(
        app: str, endpoint: str, body: EndpointUpdate, write: Write
    ) -> EndpointOut:
        return await change(app, endpoint, _ENDPOINT_PUT | body.given(), write)

    @routes.patch("/{endpoint}")
    async def patch_endpoint(
        app: str, endpoint: str, body: EndpointPatch, write: Write
    ) -> EndpointOut:
        return await change(app, endpoint, body.given(), write)

    @routes.delete("/{endpoint}", status_code=204)
    async def delete_endpoint(app: str, endpoint: str, write: Write) -> None:
        """Deletes the endpoint and its history."""
        await write.save(writer, lambda c: edits.delete_endpoint(c, app, endpoint))

    return routes


def policy_routes(writer: ConfigWriter, settings: Settings) -> APIRouter:
    routes = APIRouter(tags=["Policies"])

    @routes.put("/policy/{name}")
    async def put_policy(name: Name, body: PolicyIn, write: Write) -> PolicyOut:
        policy = Policy(name=name, **body.model_dump(exclude={"name"}))
        return PolicyOut.of(await write.save(writer, lambda _: edits.put_policy(policy, settings)))

    @routes.delete("/policy/{name}", status_code=204)
    async def delete_policy(name: str, write: Write) -> None:
        await write.save(writer, lambda c: edits.delete_policy(c, name))

    return routes
