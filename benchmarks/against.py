"""The same jobs at an earlier commit and in this tree, in turns, printed as the table of docs/performance.md.

python benchmarks/against.py [COMMIT] [--repeats N]
"""

import argparse
import compileall
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from markdown_rows import heading, show
from speed import EXAMPLES, ROOT, Bench


def jobs(bench):
    small = bench.video("small")
    return {
        "`compare`, small": ("compare", small),
        "`sample --model fbm`, small": ("sample", small, "--model", "fbm"),
        "`batch --model fbm`, 100 videos": ("batch", bench.many(), "--model", "fbm", "--settle", "0s"),
        "`batch --model bm`, the same": ("batch", bench.many(), "--model", "bm", "--settle", "0s"),
        **{f"`calibrate`, {name}": ("run", EXAMPLES / f"{name}.yaml") for name in ("hiv", "mogi", "sir_4")},
    }


def main(bench, commit):
    (earlier := bench.folder / "earlier").mkdir()
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit, "aiuq_cli"], capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", earlier], input=archive.stdout, check=True)
    for tree in (earlier, ROOT):
        compileall.compile_dir(tree / "aiuq_cli", quiet=1)

    def seconds(tree, words):
        os.chdir(tree)  # `python -m` looks here first
        return bench.once(*words).seconds

    heading("job", f"{commit} (s)", "now (s)", "now over then")
    for name, words in jobs(bench).items():
        runs = [[seconds(tree, words) for tree in (earlier, ROOT)] for _ in range(bench.repeats)]
        then, now = map(statistics.median, zip(*runs, strict=True))
        show(name, f"{then:.2f}", f"{now:.2f}", f"{now / then:.2f}")
    print(f"\nThe floor of the small video: {bench.floor('small'):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit", nargs="?", default="0a245ad")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Bench(Path(scratch), arguments.repeats), arguments.commit)
