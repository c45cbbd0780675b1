"""What to say of a misspelt name."""

import difflib
from collections.abc import Iterable


def nearest(word: str, words: Iterable[str]) -> str:
    """A sentence that offers the likeliest of `words`, or lists them."""
    words = list(words)
    close = difflib.get_close_matches(word, words, n=1, cutoff=0.55)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(words)}."
