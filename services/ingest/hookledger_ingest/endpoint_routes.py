"""The routes that create, change and delete endpoints."""

from fastapi import APIRouter, Response

from hookledger_common.api.models import EndpointOut, SecretOut
from hookledger_common.config import Config
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_common.settings import Settings
from hookledger_ingest import endpoints
from hookledger_ingest.inputs import EndpointIn, EndpointUpdate, HeadersIn, HeadersPatch, RotationIn
from hookledger_ingest.writing import Post, Write


def endpoint_routes(writer: ConfigWriter, settings: Settings) -> APIRouter:
    routes = APIRouter(prefix="/app/{app}/endpoint", tags=["Endpoints"])

    @routes.post("", status_code=201)
    async def create_endpoint(app: str, body: EndpointIn, write: Post) -> EndpointOut:
        return EndpointOut.of(
            await write.save(writer, lambda c: endpoints.create(c, app, body.given(), settings))
        )

    @routes.put("/{endpoint}", responses={201: {"model": EndpointOut}})
    async def replace_endpoint(
        app: str, endpoint: str, body: EndpointUpdate, write: Write, response: Response
    ) -> EndpointOut:
        """An unknown uid creates the endpoint."""

        def decide(config: Config) -> Edit:
            exists = config.find_endpoint(config.app(app).id, endpoint)
            response.status_code = 200 if exists else 201
            return endpoints.put(config, app, endpoint, body.given(), settings)

        return EndpointOut.of(await write.save(writer, decide))

    @routes.patch("/{endpoint}")
    async def patch_endpoint(
        app: str, endpoint: str, body: EndpointUpdate, write: Write
    ) -> EndpointOut:
        def decide(config: Config) -> Edit:
            before = config.endpoint_in(app, endpoint)
            return endpoints.change(config, before, body.given(), settings)

        return EndpointOut.of(await write.save(writer, decide))

    @routes.delete("/{endpoint}", status_code=204)
    async def delete_endpoint(app: str, endpoint: str, write: Write) -> None:
        """Deletes the endpoint and its history."""
        await write.save(writer, lambda c: endpoints.delete(c.endpoint_in(app, endpoint)))

    @routes.put("/{endpoint}/headers", status_code=204)
    async def replace_headers(app: str, endpoint: str, body: HeadersIn, write: Write) -> None:
        def decide(config: Config) -> Edit:
            before = config.endpoint_in(app, endpoint)
            named = {name.lower() for name in body.sensitive or ()} - set(
                map(str.lower, body.headers)
            )
            kept = {name: value for name, value in before.headers.items() if name.lower() in named}
            return endpoints.set_headers(before, kept | body.headers, keep=False)

        await write.save(writer, decide)

    @routes.patch("/{endpoint}/headers", status_code=204)
    async def patch_headers(app: str, endpoint: str, body: HeadersPatch, write: Write) -> None:
        changes = (body.headers or {}) | dict.fromkeys(body.delete_headers or ())
        await write.save(
            writer,
            lambda c: endpoints.set_headers(c.endpoint_in(app, endpoint), changes, keep=True),
        )

    @routes.post("/{endpoint}/secret/rotate")
    async def rotate_secret(
        app: str, endpoint: str, write: Post, body: RotationIn | None = None
    ) -> SecretOut:
        """Until the grace period ends, requests are signed with the earlier secret too."""
        asked = body or RotationIn()

        def decide(config: Config) -> Edit:
            before = config.endpoint_in(app, endpoint)
            return endpoints.rotate(before, asked.key, asked.grace_period_seconds)

        return SecretOut(key=(await write.save(writer, decide)).secret)

    return routes
