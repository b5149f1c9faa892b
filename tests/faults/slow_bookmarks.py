"""A fold never trusts what it wrote to a MongoDB that has since been killed."""

import asyncio
import signal
from contextlib import closing

import pytest
from motor.motor_asyncio import AsyncIOMotorClient

from hookledger_common.bookmarks import Bookmark
from hookledger_common.errors import Unavailable


async def test_bookmark_stays_where_it_survived_a_restart_that_raised_no_error(servers):
    with closing(AsyncIOMotorClient(servers.mongo_url, journal=True)) as client:
        marks = client.bookmarks.marks
        bookmark = Bookmark(marks, 0)
        await bookmark.take()
        await bookmark.save(attempts=1)
        await asyncio.to_thread(servers.mongo.restart, signal.SIGKILL)
        # A read is tried again by the driver, so no error is seen.
        assert await marks.find_one(0)
        with pytest.raises(Unavailable, match="restarted"):
            await bookmark.save(attempts=2)
        assert (await Bookmark(marks, 0).take())["attempts"] == 1
