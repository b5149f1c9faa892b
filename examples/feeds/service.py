"""The three kinds of work, each reported as a job."""

import asyncio
import logging
import uuid
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import httpx

from examples.feeds.channels import Channel, read_channels
from examples.feeds.files import FORMATS, replace_file
from examples.feeds.items import Item, Items
from examples.feeds.reading import Unusable, download, items_in, text_of
from hookledger import Hookledger, HookledgerError, Job, JobRetry

logger = logging.getLogger(__name__)

Result = dict[str, Any]
_REPORT_WAITS_S = (0, 1, 5, 15)
FAILURES = (Unusable, OSError, ValueError, httpx.HTTPError, httpx.InvalidURL, HookledgerError)


@dataclass
class Feeds:
    """Reads the channels' settings and items afresh for each attempt, a retry included."""

    hookledger: Hookledger
    app: str
    web: httpx.AsyncClient
    items: Items
    channels_file: Path
    public: Path

    async def poll(self, name: str, *, scheduled: bool = True) -> None:
        """Only a scheduled fetch is a job. What it leads to is one either way."""
        channel, added = self._channel(name), list[Item]()
        fetching = self._fetch(name, added)
        if scheduled:
            await self._report(_job("fetch", str(channel.url), name), fetching)
        else:
            await fetching
        for item in added:
            if channel.full_text and item.link:
                await self.extract(item)
        if added:
            await self.upload(name)

    async def extract(self, item: Item) -> None:
        job = _job("extraction", item.link, item.channel, {"item": item.id}, item.message)
        await self._report(job, self._extract(item.id))

    async def upload(self, name: str) -> None:
        for form in FORMATS:
            job = _job("upload", form, name, {"file": f"{name}.{form}"})
            await self._report(job, self._upload(name, form))

    async def retry(self, job: JobRetry) -> None:
        """A retry may be announced twice. Its attempt number makes the two reports one."""
        name = job.channel or ""
        if job.kind == "upload":
            await self._report(job, self._upload(name, job.subject), job.attempt)
        elif await self._report(job, self._extract(job.input.get("item", "")), job.attempt):
            await self.upload(name)

    async def _report(self, job: Job, work: Awaitable[Result], attempt: int = 1) -> bool:
        result, error = None, None
        try:
            result = await work
        except FAILURES as failure:
            error = repr(failure)
        await self._record(job, attempt, result, error)
        return error is None

    async def _record(
        self, job: Job, attempt: int, result: Result | None, error: str | None
    ) -> None:
        """The work goes on even if a report is given up."""
        for wait_s in _REPORT_WAITS_S:
            await asyncio.sleep(wait_s)
            try:
                await self.hookledger.report_job(
                    self.app, job, result=result, error=error, idempotency_key=f"{job.id}:{attempt}"
                )
            except (httpx.HTTPError, HookledgerError) as fault:
                logger.warning("Attempt %d at %s was not recorded: %r", attempt, job.id, fault)
                if not isinstance(fault, HookledgerError) or fault.status >= 500:
                    continue
            return

    async def _fetch(self, name: str, added: list[Item]) -> Result:
        url = str(self._channel(name).url)
        for item in items_in(await download(self.web, url), name, url):
            if not self.items.find(item.id):
                # Publish first: dying between these lines repeats it, which the event id stops.
                item = replace(item, message=await self._publish(item))
                self.items.add(item)
                added.append(item)
        return {"messagesAdded": len(added)}

    async def _publish(self, item: Item) -> str | None:
        payload = {"title": item.title, "link": item.link, "summary": item.summary}
        try:
            message = await self.hookledger.publish(
                self.app, "feed.item", payload, event_id=item.id, channels=[item.channel]
            )
        except HookledgerError as refusal:
            if refusal.status != 409:
                raise
            return None
        return message.id

    async def _extract(self, item_id: str) -> Result:
        if not (item := self.items.find(item_id)):
            raise Unusable("The item is no longer stored.")
        channel, host = self._channel(item.channel), httpx.URL(item.link).host
        if host not in (channel.url.host, *channel.article_hosts):
            raise Unusable(f"{host!r} is not among the channel's article_hosts.")
        page = await download(self.web, item.link)
        if not (text := text_of(page.text)[: channel.max_characters]):
            raise Unusable("The page has no text.")
        self.items.set_text(item.id, text)
        return {"characters": len(text)}

    async def _upload(self, name: str, form: str) -> Result:
        self._channel(name)
        if form not in FORMATS:
            raise Unusable(f"There is no format named {form!r}.")
        items = self.items.newest(name)
        content = FORMATS[form](name, items)
        replace_file(self.public / f"{name}.{form}", content)
        return {"items": len(items), "bytes": len(content)}

    def _channel(self, name: str) -> Channel:
        if not (channel := read_channels(self.channels_file).get(name)):
            raise Unusable(f"{self.channels_file} has no channel named {name!r}.")
        return channel


def _job(
    kind: str, subject: str, channel: str, input: Result | None = None, msg_id: str | None = None
) -> Job:
    fields = {"subject": subject, "channel": channel, "input": input or {}, "msg_id": msg_id}
    return Job.model_validate({"id": uuid.uuid4().hex, "kind": kind, **fields})
