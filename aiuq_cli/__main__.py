"""The entry point. It imports next to nothing until signals are handled, so that Ctrl-C is quiet from the start."""

import gc
import signal
import sys

from aiuq_cli.support.process import imported, tune_process


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # so that cleaning up runs
    tune_process()

    try:
        imported("aiuq_cli.commands.app").run(sys.argv[1:])
    finally:
        gc.freeze()  # which spares the exit a last collection


if __name__ == "__main__":
    main()
