"""Carries out an API request's edit as its caller, once for each idempotency key."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Header, Request

from hookledger_common.changes import Receipt
from hookledger_common.config import Config
from hookledger_common.config_writer import ConfigWriter, Edit
from hookledger_ingest.drafts import checked_key, digest


@dataclass(frozen=True)
class Writing:
    actor: str
    receipt: Receipt | None

    async def save(self, writer: ConfigWriter, decide: Callable[[Config], Edit]) -> Any:
        """Returns the first entity saved, if any was."""
        change = await writer.write(decide, actor=self.actor, receipt=self.receipt)
        return change.saved[0] if change.saved else None


async def _writing(request: Request) -> Writing:
    return Writing(request.state.caller.name, None)


async def _posting(
    request: Request, idempotency_key: Annotated[str | None, Header()] = None
) -> Writing:
    actor: str = request.state.caller.name
    if not (key := checked_key((idempotency_key or "").encode())):
        return Writing(actor, None)
    scoped = digest(actor.encode(), request.scope["path"].encode(), key)
    return Writing(actor, Receipt(scoped, digest(await request.body())))


Write = Annotated[Writing, Depends(_writing)]
Post = Annotated[Writing, Depends(_posting)]
