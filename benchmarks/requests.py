"""Publish requests as bytes, ready for a socket."""

from collections.abc import Sequence
from random import getrandbits

import httpx

from benchmarks.payloads import Payloads

EVENT_TYPE = "order.created"


class Requests:
    """`messages` numbered messages, `batch` to a request, dealt to the apps in turn."""

    def __init__(
        self,
        api: httpx.AsyncClient,
        apps: Sequence[str],
        payloads: Payloads,
        messages: int,
        *,
        batch: int = 1,
        keyed: bool = False,
        event_type: str = EVENT_TYPE,
    ) -> None:
        self.url = api.base_url
        self.count = -(-messages // batch)
        self.batch = batch
        self._apps = apps
        self._payloads = payloads
        self._messages = messages
        self._keyed = keyed
        self._opening = b'{"eventType":"%b","payload":' % event_type.encode()
        # The Svix SDKs, too, ask not to have the payload echoed.
        route = "msg/batch" if batch > 1 else "msg?with_content=false"
        self._heads = [
            f"POST {self.url.raw_path.decode()}app/{app}/{route} HTTP/1.1\r\n"
            f"host: {self.url.netloc.decode()}\r\n"
            f"authorization: {api.headers['authorization']}\r\n"
            "content-type: application/json\r\n".encode()
            for app in apps
        ]

    def build(self, index: int) -> bytes:
        if self.batch == 1:
            body = self._message(index)
        else:
            body = b'{"messages":[%b]}' % b",".join(map(self._message, self._numbers(index)))
        # Random, as an SDK's are: keys in sequence would flatter the server's index.
        key = b"idempotency-key: auto_%036x\r\n" % getrandbits(144) if self._keyed else b""
        head = self._heads[index % len(self._heads)]
        return b"%b%bcontent-length: %d\r\n\r\n%b" % (head, key, len(body), body)

    def messages_by_app(self) -> dict[str, int]:
        return {
            app: sum(len(self._numbers(i)) for i in range(first, self.count, len(self._apps)))
            for first, app in enumerate(self._apps)
        }

    def _numbers(self, index: int) -> range:
        return range(index * self.batch, min((index + 1) * self.batch, self._messages))

    def _message(self, number: int) -> bytes:
        return b"%b%b}" % (self._opening, self._payloads.numbered(number))
