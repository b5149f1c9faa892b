"""The one module that opens MongoDB. Others keep to calls that PyMongo's async client shares."""

import asyncio
from collections.abc import Sequence
from typing import Any

from motor.motor_asyncio import AsyncIOMotorClient, AsyncIOMotorCollection
from pymongo.errors import BulkWriteError, ConfigurationError, PyMongoError

from hookledger_common.health import Health
from hookledger_common.settings import Settings, StartupError

Document = dict[str, Any]
Collection = AsyncIOMotorCollection[Document]

_NAMES = (
    # The bookmarks come first, so that a drop that is cut short leaves none without its rows.
    "query_bookmarks",
    "scheduler_bookmarks",
    "erasures",
    "claims",
    "waiting",
    "retry_requests",
    "replays",
    "messages",
    "deliveries",
    "attempts",
    "refusals",
    "rollups",
    "recounts",
)
_DUPLICATE_KEY = 11000


class Mongo:
    def __init__(self, settings: Settings, health: Health, prefix: str) -> None:
        try:
            # Journalled, so that a position held in memory is never ahead of a restarted server.
            self._client: AsyncIOMotorClient[Document] = AsyncIOMotorClient(
                settings.mongo_url.get_secret_value(),
                w="majority",
                journal=True,
                serverSelectionTimeoutMS=2000,
                connectTimeoutMS=2000,
                socketTimeoutMS=60_000,
            )
        except (ConfigurationError, ValueError):
            raise StartupError("HOOKLEDGER_MONGO_URL is not a MongoDB connection string.") from None
        self._database = self._client[settings.mongo_database]
        self.collections = {name: self._database[prefix + name] for name in _NAMES}
        self._health = health

    async def watch(self) -> None:
        while True:
            try:
                async with asyncio.timeout(3):
                    await self._database.command("ping")
            except (TimeoutError, PyMongoError):
                self._health.report("mongodb", "MongoDB is not answering")
                await asyncio.sleep(0.1)
            else:
                self._health.report("mongodb", None)
                await asyncio.sleep(1)

    async def drop(self) -> None:
        for collection in self.collections.values():
            await collection.drop()

    def close(self) -> None:
        self._client.close()


def server_process(collection: Collection) -> set[object]:
    """Names the process that takes writes, as the driver last saw it. It asks nothing."""
    client: Any = collection.database.client
    servers = client.topology_description.known_servers
    return {each.topology_version["processId"] for each in servers if each.is_writable}


async def insert_new(collection: Collection, documents: Sequence[Document]) -> list[int]:
    """Inserts those whose `_id` is free, and returns the indexes of the rest."""
    try:
        if documents:
            await collection.insert_many(documents, ordered=False)
    except BulkWriteError as error:
        return _duplicates(error)
    return []


async def write_unless_duplicate(collection: Collection, writes: Sequence[Any]) -> None:
    """For conditional upserts, where a duplicate key means that a newer row is there."""
    try:
        if writes:
            await collection.bulk_write(writes, ordered=False)
    except BulkWriteError as error:
        _duplicates(error)


def _duplicates(error: BulkWriteError) -> list[int]:
    faults = error.details["writeErrors"]
    if error.details["writeConcernErrors"] or any(f["code"] != _DUPLICATE_KEY for f in faults):
        raise error
    return [fault["index"] for fault in faults]
