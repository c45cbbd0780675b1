"""Thread pools for work that releases the interpreter lock."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

PIECE_VALUES = 200_000  # in an array: few enough for the processor's cache, and enough to outlast a change of threads


def threaded_map[Item, Result](work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map`, in order, drawing only a few items ahead so that a stream stays a stream."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, items, buffersize=2 * threads)


def in_pieces[Result](work: Callable[[slice], Result], rows: int, values: int, threads: int) -> Iterator[Result]:
    """The work on each run of rows, of an array that has so many `values` in all. The runs ignore the threads."""
    count = max(1, min(rows, round(values / PIECE_VALUES)))
    pieces = [slice(rows * piece // count, rows * (piece + 1) // count) for piece in range(count)]
    return threaded_map(work, pieces, min(threads, count))
