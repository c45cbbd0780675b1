"""Writes the tables of reference.md from the settings themselves: `make reference`."""

import importlib
from pathlib import Path

from aiuq_cli.commands.app import COMMANDS

PAGE = Path(__file__).with_name("reference.md")
END_OF_TEXT = "`configs/` holds commented examples.\n"


def row(name, field):
    value = f"`{field.title}`" if field.title else "a flag"
    default = f"`{field.default}`" if field.title and field.default not in (None, (), {}) else ""
    cells = f"`{name}`", value, field.description, default
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page():
    takers = {}
    for command in (name for name in COMMANDS if name != "run"):
        schema = importlib.import_module(f"aiuq_cli.commands.{command}").command.schema
        for name, field in schema.model_fields.items():
            if field.description:
                takers.setdefault(row(name, field), []).append(command)
    tables = {}
    for line, commands in takers.items():
        tables.setdefault(tuple(commands), []).append(line)
    text = PAGE.read_text().partition(END_OF_TEXT)[0] + END_OF_TEXT
    for commands in sorted(tables, key=lambda commands: -len(commands)):
        text += f"\n## {', '.join(commands)}\n\n| key | value | meaning | default |\n|---|---|---|---|\n"
        text += "".join(f"{line}\n" for line in tables[commands])
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
