"""The base of the classes that only hold values.

It does what a frozen dataclass does, and `copy.replace` makes a changed copy. But a dataclass takes half a millisecond
to define, and a fit defines well over a hundred.
"""

from typing import dataclass_transform

from msgspec import Struct, field


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Frozen(Struct, frozen=True, dict=True):
    """The dict is for cached properties."""
