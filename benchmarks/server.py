"""The server under test, through the part of the API that Hookledger shares with Svix."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from benchmarks.waiting import Unsupported, VoidRun, reach
from hookledger import Hookledger, HookledgerError


class Server:
    """`up_pid` is known only for a server that the benchmark started."""

    def __init__(self, client: Hookledger, up_pid: int | None = None) -> None:
        self.client = client
        self.up_pid = up_pid
        self.has_history = True
        self._apps: list[str] = []

    async def probe(self) -> None:
        # Our own server is never excused from the history check.
        if self.up_pid is None:
            response = await self.client.http.get("/delivery/summary")
            if response.status_code == 401:
                raise HookledgerError.from_response(response)
            self.has_history = response.status_code not in (404, 405)

    async def create_app(self) -> str:
        self._apps.append((await self._post("/app", {"name": "benchmark"}))["id"])
        return self._apps[-1]

    async def create_endpoint(
        self, app: str, url: str, event_type: str | None = None, *, paused: bool = False
    ) -> str:
        fields: dict[str, Any] = {"url": url, "paused": True} if paused else {"url": url}
        if event_type:
            fields["eventTypes"] = [event_type]
        if event_type and not self.has_history:
            # Svix 1 has another name for the field, and wants its types registered.
            fields["filterTypes"] = [event_type]
            await self.client.http.post("/event-type", json={"name": event_type, "description": ""})
        endpoint = await self._post(f"/app/{app}/endpoint", fields)
        if paused and not endpoint.get("paused"):
            raise Unsupported("the server cannot pause an endpoint")
        return str(endpoint["id"])

    async def require_batches(self) -> None:
        route = f"/app/{await self.create_app()}/msg/batch"
        response = await self.client.http.post(route, json={"messages": []})
        if self.up_pid is None and response.status_code in (404, 405):
            raise Unsupported("the server takes no batches")

    async def await_history(
        self, status: str, expected: Mapping[str, int], patience_seconds: float
    ) -> None:
        """Returns once each app has exactly its expected number of deliveries in `status`."""
        for app, target in expected.items():
            count = partial(self._count, app, status, target)
            await reach(target, count, f"are {status} in an app's history", patience_seconds)

    async def delete_apps(self) -> None:
        for app in self._apps:
            await self.client.delete_app(app)

    async def _count(self, app: str, status: str, at_most: int) -> int:
        count: int = getattr(await self.client.summary(app=app), status)
        if count > at_most:
            raise VoidRun(f"{count:,} are {status} in an app's history, not {at_most:,}")
        return count

    async def _post(self, route: str, fields: Mapping[str, Any]) -> Any:
        """Without the client's models, which expect fields that only Hookledger has."""
        response = await self.client.http.post(route, json=fields)
        if not response.is_success:
            raise HookledgerError.from_response(response)
        return response.json()
