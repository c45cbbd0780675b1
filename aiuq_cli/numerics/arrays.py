"""The array type of every signature. Docstrings give the shapes."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
