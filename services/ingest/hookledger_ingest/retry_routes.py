"""The routes that retry deliveries by id."""

from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import Field, StringConstraints

from hookledger_common.api.models import Out
from hookledger_common.ids import delivery_id
from hookledger_common.runtime import Runtime
from hookledger_ingest.inputs import In
from hookledger_ingest.retrying import Retrying, retry_rule
from hookledger_ingest.writing import Post

Id = Annotated[str, StringConstraints(strip_whitespace=True, max_length=64)]


class RetryIn(In):
    now: bool = Field(False, description="Needed for a pending delivery.")
    use_current_url: bool = False


class BulkRetryIn(RetryIn):
    ids: list[Id] = Field(min_length=1, max_length=1000)


class RetriedOut(Out):
    queued: int
    skipped: int
    reasons: dict[str, str]
    """Why each that was skipped was."""


def router(runtime: Runtime, retrying: Retrying) -> APIRouter:
    routes = APIRouter(tags=["Replays"])

    async def retry(
        ids: list[str], body: RetryIn, request: Request, write: Post, *, strict: bool
    ) -> RetriedOut:
        done = await retrying.retry(
            ids,
            retry_rule(now=body.now),
            write,
            app_id=request.state.only_app,
            use_current_url=body.use_current_url,
            strict=strict,
        )
        return RetriedOut(
            queued=len(done.attempts), skipped=len(done.skipped), reasons=done.skipped
        )

    @routes.post("/delivery/retry", status_code=202)
    async def retry_deliveries(body: BulkRetryIn, request: Request, write: Post) -> RetriedOut:
        """Queues those that can be retried, and skips the rest."""
        return await retry(body.ids, body, request, write, strict=False)

    @routes.post("/delivery/{delivery}/retry", status_code=202)
    async def retry_delivery(
        delivery: str, request: Request, write: Post, body: RetryIn | None = None
    ) -> RetriedOut:
        """Grants one more attempt."""
        return await retry([delivery], body or RetryIn(), request, write, strict=True)

    @routes.post("/app/{app}/msg/{msg}/endpoint/{endpoint}/resend", status_code=202)
    async def resend(app: str, msg: str, endpoint: str, write: Post) -> dict[str, str]:
        """As Svix does it: whatever the delivery's status, and to the endpoint's current URL."""
        await runtime.feed.catch_up()
        target = runtime.config.endpoint_in(app, endpoint)
        message = await retrying.history.message(target.app, msg)
        ids = [delivery_id(message["_id"], target.id)]
        await retrying.retry(
            ids, lambda _: None, write, app_id=target.app, use_current_url=True, strict=True
        )
        return {}

    return routes
