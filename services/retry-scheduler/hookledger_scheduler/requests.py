"""Decides which requests for a retry count, and notes how far each replay has got.

Only the first request for a delivery's next attempt counts, so a double click sends once. The
projection applies the same rule to its rows, so the two always agree.
"""

from pymongo import UpdateOne

from hookledger_common.clock import DAY_MS, now_ms, to_datetime
from hookledger_common.events import RetryRequested
from hookledger_common.mongo import Document, Mongo, insert_new

_REMEMBERED_MS = DAY_MS
"""A request is made from a history that is seconds old, so a repeat never comes this late."""


class Requests:
    def __init__(self, mongo: Mongo) -> None:
        self._firsts = mongo.collections["retry_requests"]
        self._replays = mongo.collections["replays"]

    async def prepare(self) -> None:
        await self._firsts.create_index("expires", expireAfterSeconds=0)

    async def repeats(self, requests: dict[int, RetryRequested]) -> set[int]:
        """Of these requests by position, the ones that do not count. The same on a second fold."""
        expires = to_datetime(now_ms() + _REMEMBERED_MS)
        rows: list[Document] = [
            {
                "_id": f"{each.delivery}:{each.work.attempts}",
                "position": position,
                "expires": expires,
            }
            for position, each in requests.items()
            if each.found != "waiting"
        ]
        # Two in one insert could land in either order, so only the earlier of them is offered.
        offered = list({row["_id"]: row for row in reversed(rows)}.values())[::-1]
        firsts = {row["_id"]: row["position"] for row in offered}
        if taken := [offered[index]["_id"] for index in await insert_new(self._firsts, offered)]:
            async for row in self._firsts.find({"_id": {"$in": taken}}):
                firsts[row["_id"]] = row["position"]
        return {row["position"] for row in rows if firsts[row["_id"]] != row["position"]}

    async def note_progress(self, requests: dict[int, RetryRequested]) -> None:
        lasts = {each.replay: each for each in requests.values() if each.replay}
        if updates := [
            UpdateOne(
                {"_id": id_}, {"$max": {"cursor": last.delivery, "queued": last.number}}, True
            )
            for id_, last in lasts.items()
        ]:
            await self._replays.bulk_write(updates)

    async def progress(self, replay_id: str) -> Document:
        return await self._replays.find_one(replay_id) or {"cursor": None, "queued": 0}
