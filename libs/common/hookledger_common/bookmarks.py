"""How far a partition has been folded into MongoDB. Always written after the data it covers."""

import secrets
from typing import Any

from pymongo import ReturnDocument

from hookledger_common.errors import Unavailable
from hookledger_common.mongo import Collection, Document


class Bookmark:
    """Fenced: only the last owner to take it may move it."""

    def __init__(self, collection: Collection, partition: int) -> None:
        self._collection = collection
        self._partition = partition
        self._owner = secrets.token_hex(8)

    async def take(self) -> Document:
        """What the last owner saved. It has no offsets if there was none."""
        return await self._update({}, {"owner": self._owner}, upsert=True)

    async def save(self, **fields: Any) -> Document:
        """Raises `Unavailable` if the fold must start again from what MongoDB now holds."""
        return await self._update({"owner": self._owner}, fields, upsert=False)

    async def _update(self, condition: Document, fields: Document, *, upsert: bool) -> Document:
        saved: Document | None = await self._collection.find_one_and_update(
            {"_id": self._partition, **condition},
            {"$set": fields},
            upsert=upsert,
            return_document=ReturnDocument.AFTER,
        )
        if saved is None:
            raise Unavailable("MongoDB was emptied, or another replica took the partition.")
        return saved
