"""Health and metrics, of this process and of the peers that it answers for."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import httpx
from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

from hookledger_common.api.gate import PREFIX
from hookledger_common.runtime import Runtime


class HealthOut(BaseModel):
    ok: bool
    checks: dict[str, str | None]
    """For each part, null or what is wrong with it."""


@dataclass
class _Merged:
    """The text format allows each metric's name once, whichever processes report it."""

    families: Iterable[Metric]

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for family in self.families:
            if merged.setdefault(family.name, family) is not family:
                merged[family.name].samples += family.samples
        return iter(merged.values())


def router(runtime: Runtime) -> APIRouter:
    routes = APIRouter(tags=["Health"])
    peers = runtime.settings.peers
    token = runtime.settings.admin_token.get_secret_value().encode()
    tls = cache(httpx.create_ssl_context)

    async def ask_peers(path: str) -> list[httpx.Response | None]:
        if not peers:
            return []
        headers = {b"authorization": b"Bearer " + token}
        async with httpx.AsyncClient(headers=headers, verify=tls(), trust_env=False) as http:
            asked = (http.get(peer + path, timeout=2) for peer in peers)
            answers = await asyncio.gather(*asked, return_exceptions=True)
        return [answer if isinstance(answer, httpx.Response) else None for answer in answers]

    @routes.head(f"{PREFIX}/health", include_in_schema=False)
    @routes.get(f"{PREFIX}/health", responses={503: {"model": HealthOut}})
    async def health(response: Response) -> HealthOut:
        """200 when a message can be accepted, delivered and read back."""
        checks = {f"{runtime.name}: {name}": f for name, f in runtime.health.checks.items()}
        for peer, answer in zip(peers, await ask_peers(f"{PREFIX}/health"), strict=True):
            checks |= answer.json()["checks"] if answer else {peer: "the service is not answering"}
        ok = not any(checks.values())
        response.status_code = 200 if ok else 503
        return HealthOut(ok=ok, checks=checks)

    @routes.head(f"{PREFIX}/health/ping", status_code=204, include_in_schema=False)
    @routes.get(f"{PREFIX}/health/ping", status_code=204)
    async def ping() -> None:
        """Answers whenever the process is alive."""

    @routes.get("/metrics", include_in_schema=False)
    async def metrics() -> Response:
        families = list(runtime.registry.collect())
        for family in families:
            service = {"service": runtime.name}
            family.samples = [s._replace(labels=s.labels | service) for s in family.samples]
        for answer in await ask_peers("/metrics"):
            if answer and answer.is_success:
                families += text_string_to_metric_families(answer.text)
        return Response(generate_latest(_Merged(families)), media_type=CONTENT_TYPE_LATEST)

    return routes
