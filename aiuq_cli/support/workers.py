"""Jobs in local processes. A fit holds the interpreter's lock for much of its time, so threads cannot share many."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from aiuq_cli.support.process import is_our_process, tune_process

THREADS = Path("/proc/self/task")  # on Linux: one entry for each thread, those of libraries too

type Done[Item, Result] = Generator[tuple[Item, Result | None]]  # in any order; None where the worker died


def _may_fork() -> bool:
    """A copy of this process need not import everything again, but would hang on a lock that another thread holds."""
    return is_our_process() and THREADS.is_dir() and len(list(THREADS.iterdir())) == 1


def _serve(connection: Connection, work: Callable[[Any], Any], inherited: Sequence[Connection]) -> None:
    """Ends when the parent's end of the pipe closes, however the parent ended. A fork has `inherited` such ends."""
    for end in inherited:
        end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    tune_process()
    with suppress(EOFError, ConnectionError, SystemExit):
        while True:
            connection.send(work(connection.recv()))
    os._exit(0)  # a signal that arrived during Python's own shutdown would print a traceback


def in_workers[Item, Result](work: Callable[[Item], Result], items: Sequence[Item], count: int) -> Done[Item, Result]:
    context: Any = multiprocessing.get_context("fork" if (forks := _may_fork()) else "spawn")
    ends = list[Connection]()
    waiting, busy, processes = list(reversed(items)), dict[Any, Item](), list[BaseProcess]()

    def assign(connection: Any = None) -> None:
        if not waiting:
            return
        if connection is None:
            connection, theirs = context.Pipe()
            ends.append(connection)
            processes.append(context.Process(target=_serve, args=(theirs, work, ends * forks), daemon=True))
            processes[-1].start()
            theirs.close()
        busy[connection] = waiting.pop()
        with suppress(ConnectionError):  # its death shows when it is read
            connection.send(busy[connection])

    try:
        for _ in range(count):
            assign()
        while busy:
            for connection in list[Any](wait(list(busy))):
                item = busy.pop(connection)
                try:
                    result = connection.recv()
                except EOFError, ConnectionError:
                    result, connection = None, None
                assign(connection)
                yield item, result
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.join(0.5)
            process.kill()
            process.join()
