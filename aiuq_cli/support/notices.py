"""Warnings. A code is stable, so that scripts can act on it, and docs/warnings.md explains each one."""

from typing import NamedTuple


class Notice(NamedTuple):
    code: str
    message: str
