"""The items that have been published, in SQLite."""

import sqlite3
from dataclasses import astuple, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Item:
    id: str
    channel: str
    title: str
    link: str
    summary: str
    text: str | None = None
    message: str | None = None


class Items:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, isolation_level=None)
        self._db.execute(
            "CREATE TABLE IF NOT EXISTS items"
            " (id PRIMARY KEY, channel, title, link, summary, text, message)"
        )

    def close(self) -> None:
        self._db.close()

    def add(self, item: Item) -> None:
        self._db.execute("INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(item))

    def set_text(self, item_id: str, text: str) -> None:
        self._db.execute("UPDATE items SET text = ? WHERE id = ?", (text, item_id))

    def find(self, item_id: str) -> Item | None:
        row = self._db.execute("SELECT * FROM items WHERE id = ?", (item_id,)).fetchone()
        return Item(*row) if row else None

    def newest(self, channel: str, count: int = 50) -> list[Item]:
        query = "SELECT * FROM items WHERE channel = ? ORDER BY rowid DESC LIMIT ?"
        return [Item(*row) for row in self._db.execute(query, (channel, count))]
