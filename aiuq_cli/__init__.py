"""How particles move, with honest error bars, from a microscopy video."""

__version__ = "0.1.0"
