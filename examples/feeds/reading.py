"""Reads feeds and articles from the web."""

import asyncio
import hashlib
import io
from html.parser import HTMLParser

import feedparser
import httpx

from examples.feeds.items import Item

MAX_BYTES = 2 * 1024 * 1024
TIMEOUT_S = 20
_UNREAD = {"title", "script", "style", "nav", "header", "footer", "aside"}
_BLOCKS = {"p", "div", "br", "li", "td", "h1", "h2", "h3", "h4", "h5", "h6"}


class Unusable(Exception):
    """What was asked for cannot be had, or is not what it should be."""


async def download(web: httpx.AsyncClient, url: str) -> httpx.Response:
    """Follows no redirect, and inflates nothing, so that the bounds on host and size hold."""
    headers, body = {"accept-encoding": "identity"}, bytearray()
    async with asyncio.timeout(TIMEOUT_S), web.stream("GET", url, headers=headers) as response:
        if not response.is_success:
            raise Unusable(f"The server answered {response.status_code}.")
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > MAX_BYTES:
                raise Unusable(f"The answer is over {MAX_BYTES} bytes.")
    return httpx.Response(200, content=bytes(body), headers=_content_type(response))


def items_in(feed: httpx.Response, channel: str, url: str) -> list[Item]:
    """Oldest first, for a feed that lists its newest first."""
    # Given bytes, feedparser would try them as the name of a file.
    headers = _content_type(feed) | {"content-location": url}
    parsed = feedparser.parse(io.BytesIO(feed.content), response_headers=headers)
    if not parsed.get("version"):
        raise Unusable("The answer is neither RSS nor Atom.")
    return [_item(entry, channel) for entry in reversed(parsed.entries)]


def text_of(html: str) -> str:
    """The text of the page's `article`, or else of the page, less its furniture."""
    page = _Page()
    page.feed(html)
    page.close()
    return " ".join("".join(page.article or page.everything).split())


def _content_type(response: httpx.Response) -> dict[str, str]:
    return {"content-type": response.headers.get("content-type", "")}


def _item(entry: feedparser.FeedParserDict, channel: str) -> Item:
    name = entry.get("id") or entry.get("link") or entry.get("title") or entry.get("summary")
    id_ = hashlib.sha256(f"{channel} {name}".encode()).hexdigest()[:32]
    link = entry.get("link", "")[:2048]
    return Item(id_, channel, _plain(entry, "title"), link, _plain(entry, "summary"))


def _plain(entry: feedparser.FeedParserDict, field: str) -> str:
    text: str = entry.get(field, "")
    is_plain = entry.get(f"{field}_detail", {}).get("type") == "text/plain"
    return (text if is_plain else text_of(text))[:2000]


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.article: list[str] = []
        self.everything: list[str] = []
        self._open = dict.fromkeys([*_UNREAD, "article"], 0)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._cross(tag, 1)

    def handle_endtag(self, tag: str) -> None:
        self._cross(tag, -1)

    def handle_data(self, data: str) -> None:
        if not any(self._open[tag] for tag in _UNREAD):
            self.everything.append(data)
            if self._open["article"]:
                self.article.append(data)

    def _cross(self, tag: str, step: int) -> None:
        if tag in self._open:
            self._open[tag] = max(0, self._open[tag] + step)
        elif tag in _BLOCKS:
            self.handle_data(" ")
