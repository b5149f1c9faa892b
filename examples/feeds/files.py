"""The files that are generated for a channel."""

import json
import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from examples.feeds.items import Item

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def as_rss(channel: str, items: list[Item]) -> bytes:
    rss = Element("rss", version="2.0")
    feed = _element(rss, "channel", title=channel, description=f"The newest items of {channel}")
    for item in items:
        # Readers take a description as HTML.
        text = (item.text or item.summary).replace("&", "&amp;").replace("<", "&lt;")
        entry = _element(feed, "item", title=item.title, link=item.link, description=text)
        SubElement(entry, "guid", isPermaLink="false").text = item.id
    return bytes(tostring(rss, "utf-8", xml_declaration=True))


def as_json(channel: str, items: list[Item]) -> bytes:
    entries = [
        {"id": i.id, "title": i.title, "url": i.link, "content_text": i.text or i.summary}
        for i in items
    ]
    feed = {"version": "https://jsonfeed.org/version/1.1", "title": channel, "items": entries}
    return json.dumps(feed).encode()


FORMATS = {"rss": as_rss, "json": as_json}


def replace_file(path: Path, content: bytes) -> None:
    """A reader sees the old file or the new one, and never a part."""
    draft = path.with_name(f".{path.name}")
    draft.write_bytes(content)
    draft.replace(path)


def _element(parent: Element, tag: str, **children: str) -> Element:
    element = SubElement(parent, tag)
    for name, text in children.items():
        SubElement(element, name).text = _NOT_XML.sub("", text)
    return element
