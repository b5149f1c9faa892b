"""The page about settings says what the code does."""

from pathlib import Path

from hookledger_common.settings import Settings

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"


def table():
    for name, field in Settings.model_fields.items():
        default = f"`{field.default}`" if field.default else "none"
        shown = "required" if field.is_required() else default
        yield f"| `HOOKLEDGER_{name.upper()}` | {shown} | {field.description} |"


def test_page_lists_every_setting():
    rows = [line for line in PAGE.read_text().splitlines() if line.startswith("| `HOOKLEDGER_")]
    assert rows == list(table())
