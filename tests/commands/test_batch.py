import csv
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
import tifffile

import aiuq_cli as aiuq
from aiuq_cli.batch.discovery import find_videos
from aiuq_cli.batch.sheet import read_sheet
from aiuq_cli.batch.workers import make_cluster

from conftest import COMMAND

SETTLED = ("--settle", "0", "--out", "out")
FATAL_ONCE = """
import os, signal

def msd(t, D):
    if not os.path.exists({marker!r}):
        open({marker!r}, "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return 4 * D * t
"""


@pytest.fixture
def data(tmp_path):
    """a.tif, b.tif and day2/a.tif, with D = 0.25, 0.5 and 1 in pixels and frames."""
    (tmp_path / "data" / "day2").mkdir(parents=True)
    for name, diffusivity in (("a.tif", 0.25), ("b.tif", 0.5), ("day2/a.tif", 1)):
        tifffile.imwrite(
            tmp_path / "data" / name,
            aiuq.simulate("bm", {"D": diffusivity}, size=64, frames=100, particles=20, open_edges=True).video,
        )
    return tmp_path / "data"


def summary(tmp_path):
    with (tmp_path / "out" / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_a_bad_video_costs_its_own_row_and_a_rerun_does_only_what_changed(cli, data, tmp_path):
    (data / "=cmd é.tif").write_text("not a video")
    cli("batch", data, *SETTLED, "--log-file", "log", status=5)
    rows = summary(tmp_path)
    assert [(row["video"], row["status"]) for row in rows] == [
        ("'=cmd é.tif", "failed"),
        ("a.tif", "ok"),
        ("b.tif", "ok"),
        ("day2/a.tif", "ok"),
    ]
    assert [float(row["D"]) for row in rows[1:]] == pytest.approx([0.25, 0.5, 1], rel=0.15)
    assert "failed =cmd é.tif" in (tmp_path / "log").read_text()

    (data / "=cmd é.tif").write_bytes((data / "b.tif").read_bytes())
    stat = (data / "a.tif").stat()
    (data / "a.tif").write_bytes((data / "day2" / "a.tif").read_bytes())
    os.utime(data / "a.tif", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert [row["status"] for row in cli("batch", data, *SETTLED, "--dry-run", "--json")["work"]] == [
        "to do",
        "to do",
        "done",
        "done",
    ]
    assert cli("batch", data, *SETTLED, "--json")["counts"] == {"ok": 4, "failed": 0, "waiting": 0, "unchanged": 2}
    assert summary(tmp_path)[1]["D"] == rows[3]["D"]
    assert cli("batch", data / "day2", *SETTLED, "--quiet").stdout == ""
    assert len(summary(tmp_path)) == 4


def test_settings_come_from_the_config_the_folder_the_sheet_and_the_options(cli, data, tmp_path):
    (tmp_path / "run.yaml").write_text(
        "input: data\nmodel: [bm, fbm]\npixel_size: 1um\nframe_interval: 9s\nsheet: sheet.csv\n"
    )
    (data / "day2" / "aiuq.yaml").write_text("pixel_size: 2um\nout: /nowhere\n")
    (tmp_path / "sheet.csv").write_text(
        "My samples\n\nFile;Pixel size (nm);Note;Temperature;status\nb;3000;=1+1;-4;new\n;;;;\n"
    )
    cli("run", "run.yaml", *SETTLED, "--frame-interval", "1s", "--report")
    rows = summary(tmp_path)
    assert [(row["video"], row["model"], row["pixel_size_um"]) for row in rows[::2]] == [
        ("a.tif", "bm", "1.0"),
        ("b.tif", "bm", "3.0"),
        ("day2/a.tif", "bm", "2.0"),
    ]
    assert {row["frame_interval_s"] for row in rows} == {"1.0"}
    assert (rows[3]["model"], rows[3]["Note"], rows[3]["Temperature"], rows[3]["sheet_status"]) == (
        "fbm",
        "'=1+1",
        "-4.0",
        "new",
    )
    assert 'href="./day2/a.aiuq/fbm/report.html"' in (tmp_path / "out" / "index.html").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample\nx\n", "no column named video"),
        ("video,pixel_sise\na.tif,1um\n", "nearly the setting"),
        ("video,n\na.tif,1,2\n", "line 2: 3 cells"),
        ("video\nb\n,1\n", "line 3"),
        ("video\na\n", "could be"),
    ],
)
def test_an_ambiguous_sheet_is_refused(data, tmp_path, text, message):
    (tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(aiuq.InputError, match=message):
        read_sheet(tmp_path / "sheet.csv", find_videos([data], None))


def test_frame_folders_are_videos_and_our_own_files_are_not(data, brownian):
    for folder in ("frames", "stacks", "old.aiuq", "cache"):
        (data / folder).mkdir()
        for number in range(12):
            tifffile.imwrite(data / folder / f"{number}.tif", brownian[number] if folder == "frames" else brownian[:5])
    found = {str(path.relative_to(data)) for path in find_videos([data], data / "cache")}
    assert found == {"a.tif", "b.tif", "day2/a.tif", "frames", *(f"stacks/{number}.tif" for number in range(12))}
    assert list(find_videos([data / "**" / "a.tif"], None)) == [data / "a.tif", data / "day2" / "a.tif"]


def test_a_file_that_is_being_written_waits_for_the_next_run(cli, data, tmp_path):
    for old in ("a.tif", "day2/a.tif"):
        os.utime(data / old, (0, 0))
    cli("batch", data, "--out", "out", "--settle", "10min")
    assert [row["status"] for row in summary(tmp_path)] == ["ok", "waiting", "ok"]


def test_a_worker_that_dies_costs_one_row(cli, data, tmp_path):
    (tmp_path / "fatal.py").write_text(FATAL_ONCE.format(marker=str(tmp_path / "died")))
    cli("batch", data, *SETTLED, "--msd", "fatal.py:msd", "--start", "D=1", "--jobs", "1", status=5)
    assert [(row["status"], "died" in row["message"]) for row in summary(tmp_path)] == [
        ("failed", True),
        ("ok", False),
        ("ok", False),
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_batch_and_its_workers(data, tmp_path, number):
    (tmp_path / "slow.py").write_text(
        "import time\ndef msd(t, D):\n    open('started', 'w').close()\n    time.sleep(600)\n"
    )
    command = [*COMMAND, "batch", data, *SETTLED, "--msd", "slow.py:msd", "--start", "D=1"]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as batch:
        wait_for((tmp_path / "started").exists)
        workers = psutil.Process(batch.pid).children()
        batch.send_signal(number)
        assert b"Traceback" not in batch.communicate(timeout=30)[1]
    assert batch.returncode == 128 + number
    assert workers
    wait_for(lambda: not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers))


def test_a_dask_cluster_finishes_the_batch_when_a_worker_is_killed(cli, data, tmp_path):
    (tmp_path / "fatal.py").write_text(FATAL_ONCE.format(marker=str(tmp_path / "died")))
    dask, place = Path(sys.executable).with_name("dask"), tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", place]
    with ExitStack() as running:

        def start(*arguments):
            process = running.enter_context(
                subprocess.Popen([dask, *arguments, *local], stderr=subprocess.DEVNULL, cwd=tmp_path)
            )
            running.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [
            start("worker", "--no-nanny", "--nthreads", "1", "--memory-limit", "800MB", "--local-directory", tmp_path)
            for _ in range(2)
        ]
        address = json.loads(
            wait_for(lambda: place.exists() and place.read_text().endswith("}") and place.read_text())
        )["address"]
        cli(
            "batch",
            data,
            *SETTLED,
            "--scheduler",
            address,
            "--msd",
            tmp_path / "fatal.py:msd",
            "--start",
            "D=1",
            timeout=120,
        )
        assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]
        tifffile.imwrite(tmp_path / "wide.tif", np.ones((12, 2048, 2048), np.uint8), compression="zlib")
        refusal = cli("batch", "wide.tif", "--settle", "0", "--scheduler", address, status=5).stderr
        assert "560 MB may be used" in refusal
    assert [float(row["D"]) for row in summary(tmp_path)] == pytest.approx([0.25, 0.5, 1], rel=0.15)


@pytest.mark.parametrize(("queue", "directive"), [("slurm", "#SBATCH"), ("pbs", "#PBS"), ("sge", "#$")])
def test_a_cluster_section_becomes_a_job_script(queue, directive):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with make_cluster(
        {"type": queue, "cores": "4", "memory": "8GB", "walltime": "01:02:03", "scheduler_options": local}
    ) as cluster:
        script = cluster.job_script()
    assert directive in script
    assert "01:02:03" in script


@pytest.mark.parametrize(
    ("more", "words"), [({}, "--nthreads 1 .*--nworkers 8 --nanny"), ({"nanny": "false"}, "--nthreads 8 .*--no-nanny")]
)
def test_each_core_gets_a_process_unless_there_is_no_nanny(more, words):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with make_cluster({"type": "slurm", "cores": "8", "memory": "8GB", "scheduler_options": local} | more) as cluster:
        assert re.search(words, cluster.job_script())
