"""The routes that create, change and delete apps and policies."""

from fastapi import APIRouter, Response

from hookledger_common.api.models import AppOut, PolicyOut
from hookledger_common.config import Config
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_common.entities import Policy
from hookledger_common.settings import Settings
from hookledger_ingest import edits
from hookledger_ingest.inputs import AppIn, AppPatch, Name, PolicyIn
from hookledger_ingest.writing import Post, Write


def app_routes(writer: ConfigWriter) -> APIRouter:
    routes = APIRouter(tags=["Apps"])

    @routes.post("/app", status_code=201, responses={200: {"model": AppOut}})
    async def create_app(
        body: AppIn, write: Post, response: Response, get_if_exists: bool = False
    ) -> AppOut:
        """With `get_if_exists`, an app that already has the uid is returned unchanged."""
        try:
            return AppOut.of(await write.save(writer, lambda c: edits.create_app(c, body.given())))
        except edits.UidTaken as taken:
            if not get_if_exists:
                raise
            response.status_code = 200
            return AppOut.of(taken.app)

    @routes.put("/app/{app}", responses={201: {"model": AppOut}})
    async def replace_app(app: str, body: AppIn, write: Write, response: Response) -> AppOut:
        """An unknown uid creates the app."""

        def decide(config: Config) -> Edit:
            response.status_code = 200 if config.find_app(app) else 201
            return edits.put_app(config, app, body.given())

        return AppOut.of(await write.save(writer, decide))

    @routes.patch("/app/{app}")
    async def patch_app(app: str, body: AppPatch, write: Write) -> AppOut:
        fields = body.given()
        return AppOut.of(await write.save(writer, lambda c: edits.change_app(c, app, fields)))

    @routes.delete("/app/{app}", status_code=204)
    async def delete_app(app: str, write: Write) -> None:
        """Deletes the app, its endpoints and its history."""
        await write.save(writer, lambda c: edits.delete_app(c, app))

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
