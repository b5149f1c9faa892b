"""One method for each route."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import Any, Self

import httpx

from hookledger.errors import HookledgerError
from hookledger.models import (
    App,
    Attempt,
    BatchResult,
    Bundle,
    Channel,
    Connections,
    Delivery,
    DeliveryDetail,
    Endpoint,
    EventType,
    Headers,
    Health,
    Job,
    JobDetail,
    Message,
    Page,
    Policy,
    Reported,
    Row,
    Summary,
)
from hookledger.wire import body, path, query


class Hookledger:
    """A connection to one server, for use in `async with`.

    An app or endpoint is named by its id or its uid. `**fields` are the API's fields in
    snake_case. Lists fetch their pages as they are iterated. A refusal raises `HookledgerError`,
    and nothing is retried. `http` reaches the routes that have no method.
    """

    def __init__(self, url: str, token: str, *, timeout_seconds: float = 30) -> None:
        self.http = httpx.AsyncClient(
            base_url=url.rstrip("/") + "/api/v1",
            headers={"authorization": f"Bearer {token}"},
            timeout=timeout_seconds,
            # A proxy named in the environment would reach its own loopback, not ours.
            mounts={"all://localhost": None, "all://127.0.0.1": None},
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.http.aclose()

    async def create_app(self, name: str, **fields: Any) -> App:
        return await self._write(App, "POST", "/app", {"name": name, **fields})

    async def get_app(self, app: str) -> App:
        return await self._read(App, path("app", app))

    async def update_app(self, app: str, **fields: Any) -> App:
        """Changes only the fields given."""
        return await self._write(App, "PATCH", path("app", app), fields)

    async def delete_app(self, app: str) -> None:
        await self._send("DELETE", path("app", app))

    def apps(self, **filters: Any) -> AsyncIterator[App]:
        return self._list(Page[App], "/app", filters)

    async def create_endpoint(self, app: str, url: str | None = None, **fields: Any) -> Endpoint:
        route = path("app", app, "endpoint")
        return await self._write(Endpoint, "POST", route, {"url": url, **fields})

    async def get_endpoint(self, app: str, endpoint: str) -> Endpoint:
        return await self._read(Endpoint, path("app", app, "endpoint", endpoint))

    async def update_endpoint(self, app: str, endpoint: str, **fields: Any) -> Endpoint:
        """Changes only the fields given."""
        return await self._write(Endpoint, "PATCH", path("app", app, "endpoint", endpoint), fields)

    async def delete_endpoint(self, app: str, endpoint: str) -> None:
        await self._send("DELETE", path("app", app, "endpoint", endpoint))

    def endpoints(self, app: str, **filters: Any) -> AsyncIterator[Endpoint]:
        return self._list(Page[Endpoint], path("app", app, "endpoint"), filters)

    async def endpoint_secret(self, app: str, endpoint: str) -> str:
        response = await self._send("GET", path("app", app, "endpoint", endpoint, "secret"))
        return str(response.json()["key"])

    async def rotate_secret(self, app: str, endpoint: str, **fields: Any) -> str:
        """Returns the new secret. The fields are `key` and `grace_period_seconds`."""
        route = path("app", app, "endpoint", endpoint, "secret", "rotate")
        return str((await self._send("POST", route, content=body(fields))).json()["key"])

    async def get_headers(self, app: str, endpoint: str) -> Headers:
        return await self._read(Headers, path("app", app, "endpoint", endpoint, "headers"))

    async def update_headers(
        self, app: str, endpoint: str, headers: Mapping[str, str | None]
    ) -> None:
        """Changes only the headers given. None removes one."""
        route = path("app", app, "endpoint", endpoint, "headers")
        await self._send("PATCH", route, content=body({"headers": dict(headers)}))

    async def send_example(self, app: str, endpoint: str, **fields: Any) -> Message:
        route = path("app", app, "endpoint", endpoint, "send-example")
        return await self._write(Message, "POST", route, fields)

    async def connect(self, app: str, endpoint: str, **fields: Any) -> Connections:
        """The fields are `channels`, `bundles` and `layout`."""
        route = path("app", app, "endpoint", endpoint, "connection")
        return await self._write(Connections, "POST", route, fields)

    async def update_connections(self, app: str, endpoint: str, **fields: Any) -> Connections:
        """Gives `enabled` or `layout` to the connections named in `channels` and `bundles`."""
        route = path("app", app, "endpoint", endpoint, "connection")
        return await self._write(Connections, "PATCH", route, fields)

    async def disconnect(
        self, app: str, endpoint: str, kind: str, name: str, *, erase_history: bool = False
    ) -> None:
        route = path("app", app, "endpoint", endpoint, "connection", kind, name)
        await self._send("DELETE", route, params={"erase_history": erase_history})

    async def connections(self, app: str, endpoint: str) -> Connections:
        return await self._read(Connections, path("app", app, "endpoint", endpoint, "connection"))

    async def put_channel(self, app: str, name: str, title: str = "") -> Channel:
        route = path("app", app, "channel", name)
        return await self._write(Channel, "PUT", route, {"title": title})

    async def delete_channel(self, app: str, name: str) -> None:
        await self._send("DELETE", path("app", app, "channel", name))

    def channels(self, app: str, **filters: Any) -> AsyncIterator[Channel]:
        return self._list(Page[Channel], path("app", app, "channel"), filters)

    async def put_bundle(
        self, app: str, name: str, channels: Sequence[str], title: str = ""
    ) -> Bundle:
        fields = {"channels": channels, "title": title}
        return await self._write(Bundle, "PUT", path("app", app, "bundle", name), fields)

    async def delete_bundle(self, app: str, name: str) -> None:
        await self._send("DELETE", path("app", app, "bundle", name))

    def bundles(self, app: str, **filters: Any) -> AsyncIterator[Bundle]:
        return self._list(Page[Bundle], path("app", app, "bundle"), filters)

    async def put_event_type(self, name: str, **fields: Any) -> EventType:
        return await self._write(EventType, "PUT", path("event-type", name), fields)

    async def get_event_type(self, name: str) -> EventType:
        return await self._read(EventType, path("event-type", name))

    async def delete_event_type(self, name: str, *, expunge: bool = False) -> None:
        """Without `expunge`, it is only archived."""
        await self._send("DELETE", path("event-type", name), params={"expunge": expunge})

    def event_types(self, **filters: Any) -> AsyncIterator[EventType]:
        return self._list(Page[EventType], "/event-type", filters)

    async def put_policy(
        self, name: str, delays_seconds: Sequence[float], retry_client_errors: bool = True
    ) -> Policy:
        fields = {"delays_seconds": delays_seconds, "retry_client_errors": retry_client_errors}
        return await self._write(Policy, "PUT", path("policy", name), fields)

    async def get_policy(self, name: str) -> Policy:
        return await self._read(Policy, path("policy", name))

    async def delete_policy(self, name: str) -> None:
        await self._send("DELETE", path("policy", name))

    def policies(self) -> AsyncIterator[Policy]:
        return self._list(Page[Policy], "/policy", {})

    async def publish(
        self,
        app: str,
        event_type: str,
        payload: Any,
        *,
        idempotency_key: str | None = None,
        **fields: Any,
    ) -> Message:
        """Returns once the message is durable, which is before it is delivered.

        `payload` is a JSON value, or bytes that hold exactly one. Bytes enter the request
        unchecked and unchanged, and reach the receiver so.
        """
        response = await self._send(
            "POST",
            path("app", app, "msg"),
            content=body({"event_type": event_type, "payload": payload, **fields}),
            idempotency_key=idempotency_key,
        )
        return Message.model_validate(response.json())

    async def publish_batch(
        self, app: str, messages: Iterable[Mapping[str, Any]], *, idempotency_key: str | None = None
    ) -> list[BatchResult]:
        """Each message holds `event_type`, `payload` and other fields, as for `publish`.

        There is one result for each, in order. A refused message raises nothing: check its `code`.
        """
        response = await self._send(
            "POST",
            path("app", app, "msg", "batch"),
            content=body({"messages": b"[" + b",".join(map(body, messages)) + b"]"}),
            idempotency_key=idempotency_key,
        )
        return [BatchResult.model_validate(result) for result in response.json()["data"]]

    async def get_message(self, app: str, message: str) -> Message:
        return await self._read(Message, path("app", app, "msg", message))

    async def expunge_payload(self, app: str, message: str) -> None:
        await self._send("DELETE", path("app", app, "msg", message, "content"))

    async def expunge_response(self, app: str, message: str, attempt: str) -> None:
        await self._send("DELETE", path("app", app, "msg", message, "attempt", attempt, "content"))

    def messages(self, app: str, **filters: Any) -> AsyncIterator[Message]:
        return self._list(Page[Message], path("app", app, "msg"), filters)

    def attempts(self, app: str, message: str, **filters: Any) -> AsyncIterator[Attempt]:
        return self._list(Page[Attempt], path("app", app, "attempt", "msg", message), filters)

    def deliveries(self, **filters: Any) -> AsyncIterator[Delivery]:
        """Filters include `app`, `endpoint`, `msg` and `status`. `limit` is the size of a page."""
        return self._list(Page[Delivery], "/delivery", filters)

    async def get_delivery(self, delivery: str) -> DeliveryDetail:
        return await self._read(DeliveryDetail, path("delivery", delivery))

    async def report_job(
        self,
        app: str,
        job: Job,
        *,
        result: Mapping[str, Any] | None = None,
        error: str | None = None,
        idempotency_key: str | None = None,
    ) -> Reported:
        """Records one attempt. It failed if there is an `error`, which only the operator sees."""
        fields = {name: getattr(job, name) for name in Job.model_fields}
        status = "success" if error is None else "failed"
        response = await self._send(
            "POST",
            path("app", app, "job"),
            content=body({**fields, "status": status, "result": result, "error": error}),
            idempotency_key=idempotency_key,
        )
        return Reported.model_validate(response.json())

    async def get_job(self, delivery: str) -> JobDetail:
        """`delivery` is the job's id on the timeline."""
        return await self._read(JobDetail, path("delivery", delivery))

    async def summary(self, **filters: Any) -> Summary:
        return await self._read(Summary, "/delivery/summary", **filters)

    async def health(self) -> Health:
        """An unhealthy server is a result, not an error."""
        response = await self.http.get("/health")
        try:
            return Health.model_validate_json(response.content)
        except ValueError:
            raise HookledgerError.from_response(response) from None

    async def _send(
        self,
        method: str,
        route: str,
        *,
        content: bytes | None = None,
        params: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> httpx.Response:
        headers = {} if content is None else {"content-type": "application/json"}
        if idempotency_key is not None:
            headers["idempotency-key"] = idempotency_key
        response = await self.http.request(
            method, route, content=content, params=params, headers=headers
        )
        if not response.is_success:
            raise HookledgerError.from_response(response)
        return response

    async def _read(self, model: type[Row], route: str, /, **filters: Any) -> Row:
        response = await self._send("GET", route, params=query(filters))
        return model.model_validate(response.json())

    async def _write(
        self, model: type[Row], method: str, route: str, fields: Mapping[str, Any]
    ) -> Row:
        response = await self._send(method, route, content=body(fields))
        return model.model_validate(response.json())

    async def _list(
        self, model: type[Page[Row]], route: str, filters: Mapping[str, Any]
    ) -> AsyncIterator[Row]:
        while True:
            page = await self._read(model, route, **filters)
            for row in page.data:
                yield row
            if page.done or page.iterator is None:
                return
            filters = {**filters, "iterator": page.iterator}
