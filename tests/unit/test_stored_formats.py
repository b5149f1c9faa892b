"""What is in Kafka outlives the code. `stored_formats.json` lists what has been stored.

Add a new type or field to it. Never change or remove what it has.
"""

import json
from pathlib import Path

import msgspec
import pytest

from hookledger_common import changes, entities, events
from hookledger_common.changes import Seal

STORED = json.loads((Path(__file__).parent / "stored_formats.json").read_text())
TYPES = {
    name: kind
    for module in (changes, entities, events)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and kind.__struct_fields__
}


def shape_of(kind):
    fields = msgspec.structs.fields(kind)
    return {
        "tag": kind.__struct_config__.tag,
        "fields": " ".join(field.name for field in fields),
        "required": " ".join(field.name for field in fields if field.required),
    }


@pytest.mark.parametrize("name", sorted(TYPES.keys() | STORED["types"].keys()))
def test_type_reads_what_was_stored(name):
    stored, now = STORED["types"][name], shape_of(TYPES[name])
    assert (now["tag"], now["required"]) == (stored["tag"], stored["required"])
    assert now["fields"].split()[: len(stored["fields"].split())] == stored["fields"].split()


def test_stored_change_still_opens():
    change = Seal("k" * 32).open(bytes.fromhex(STORED["sealed change"]))
    assert change.saved == (entities.App(id="app_1", name="Acme", updated_ms=1),)
