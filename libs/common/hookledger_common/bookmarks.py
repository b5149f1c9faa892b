"""How far a partition has been folded into MongoDB. Always written after the data it covers."""

import secrets
from typing import Any

from hookledger_common.errors import Unavailable
from hookledger_common.mongo import Collection, Document, server_process


class Bookmark:
    """Fenced: only the last owner to take it may move it."""

    def __init__(self, collection: Collection, partition: int) -> None:
        self._collection = collection
        self._partition = partition
        self._owner = secrets.token_hex(8)
        self._server: set[object] = set()

    async def take(self) -> Document:
        """What the last owner saved. It has no offsets if there was none."""
        before = await self._update({}, {"owner": self._owner}, upsert=True)
        self._server = server_process(self._collection)
        return before or {}

    async def save(self, **fields: Any) -> Document:
        """Returns it as it was. Raises `Unavailable` if the fold must start again from MongoDB."""
        before = await self._update({"owner": self._owner}, fields, upsert=False)
        if before is None:
            raise Unavailable("MongoDB was emptied, or another replica took the partition.")
        # A killed server can lose its last acknowledged writes, journalled or not, and the driver
        # can reconnect without an error. Only the bookmark that survived is sure of its data.
        if server_process(self._collection) != self._server:
            await self._collection.replace_one(
                {"_id": self._partition, "owner": self._owner}, before
            )
            raise Unavailable("MongoDB was restarted, or has another primary.")
        return before

    async def _update(
        self, condition: Document, fields: Document, *, upsert: bool
    ) -> Document | None:
        before: Document | None = await self._collection.find_one_and_update(
            {"_id": self._partition, **condition}, {"$set": fields}, upsert=upsert
        )
        return before
