"""Whatever a video holds, a command gives a result, or exits 3 or 4 with a message."""

import signal
import subprocess

import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import aiuq_cli as aiuq
from aiuq_cli.commands.app import COMMANDS, run

from conftest import COMMAND

VIDEO = aiuq.simulate("bm", {"sigma2": 2}, size=48, frames=60, particles=10, open_edges=True).video.astype(float)
TIME, ROW = np.ogrid[:60, :48]
FAULTS = {
    "frozen end": lambda video, share: video[np.minimum(np.arange(len(video)), round(share * len(video)))],
    "short": lambda video, share: video[: 2 + round(share * 24)],
    "constant": lambda video, share: np.full_like(video, 100 * share),
    "blank middle": lambda video, share: video * (np.abs(TIME[: len(video)] - 30) > 30 * share)[..., None],
    "huge": lambda video, share: video * 10 ** (30 * share),
    "tiny": lambda video, share: video * 10 ** (-30 * share),
    "offset": lambda video, share: video + 10 ** (9 * share),
    "bands": lambda video, share: video * (1 + share * np.sin(ROW / 4 + TIME[: len(video)]))[..., None],
    "averaged": lambda video, share: lfilter([1], [1, -0.98 * share], video, axis=0),
    "two levels": lambda video, share: 1.0 * (video > np.quantile(video, share)),
    "one flash": lambda video, share: video * np.where(TIME[: len(video)] == 9, 1 + 1000 * share, 1)[..., None],
    "alternating": lambda video, share: video[np.arange(len(video)) % (2 + round(4 * share)) % len(video)],
}
READERS = {
    "fit": ["--model", "fbm"],
    "compare": ["--models", "bm,ou"],
    "ddm": [],
    "series": ["--window", "20"],
    "sample": ["--samples", "100", "--max-steps", "300"],
    "decompose": ["--rank", "2"],
    "info": [],
    "map": ["--tile", "32"],
}
FAULT = st.tuples(st.sampled_from(list(FAULTS)), st.floats(0, 1))


def check(command, options, faults, folder, capsys):
    video = VIDEO
    for name, share in faults:
        video = FAULTS[name](video, share)
    tifffile.imwrite(folder / "v.tif", video.clip(-3e38, 3e38).astype("f4"), photometric="minisblack")
    with pytest.raises(SystemExit) as end:
        run([command, str(folder / "v.tif"), *options, "--out", str(folder), "--no-cache", "--threads", "1"])
    printed = capsys.readouterr()
    if "fewer than two windows" in printed.err:  # which is a fault of the option
        assert (end.value.code, len(video) < 40) == (2, True)
        return
    assert (end.value.code, bool(printed.out)) == (0, True) or (end.value.code in (3, 4) and len(printed.err) > 20)


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def test_every_command_that_reads_a_video_is_tried():
    assert set(COMMANDS) - set(READERS) == {"run", "batch", "simulate", "groups", "calibrate", "report", "cache"}


@pytest.mark.parametrize("command", READERS)
@seeded(4)
@given(faults=st.lists(FAULT, min_size=1, max_size=2))
@example(faults=[("frozen end", 44 / 60)])
@example(faults=[("blank middle", 0.875), ("averaged", 0.125)])
def test_an_awkward_video_gives_a_result_or_a_message(command, tmp_path, capsys, faults):
    check(command, READERS[command], faults, tmp_path, capsys)


@pytest.mark.long
@pytest.mark.parametrize(
    ("command", "options"),
    [
        *READERS.items(),
        *(("fit", ["--model", name]) for name in ("ou_fbm", "free", "two_populations", "distribution")),
        *(("fit", ["--method", name, "--particles", "10"]) for name in ("published", "ddm-opt")),
        ("fit", ["--anisotropy", "free"]),
    ],
    ids=str,
)
@seeded(40)
@given(faults=st.lists(FAULT, min_size=1, max_size=2))
def test_many_awkward_videos(command, options, tmp_path, capsys, faults):
    check(command, options, faults, tmp_path, capsys)


def test_an_interrupt_during_start_up_is_quiet(tmp_path):
    """Python's own start-up is over once it reports the import of the command line."""
    command = [COMMAND[0], "-X", "importtime", *COMMAND[1:], "simulate", tmp_path / "v.tif", "--set", "sigma2=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "typer" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
