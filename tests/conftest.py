import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tifffile

import aiuq_cli as aiuq

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
COMMAND = [sys.executable, "-m", "aiuq_cli"]
UNITS = {"pixel_size": "1um", "frame_interval": "1s"}
LAB = {"size": 96, "frames": 150, "particles": 30, "open_edges": True, "stuck": 10, "uneven_light": 1.5}


def holds(estimate, truth):
    """An open bound covers nothing."""
    return None not in (estimate.lower, estimate.upper) and estimate.lower <= truth <= estimate.upper


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AIUQ_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def brownian():
    """sigma2 = 2, with dirt and open edges."""
    video = aiuq.simulate("bm", {"sigma2": 2}, seed=1, **LAB).video
    video.flags.writeable = False
    return video


@pytest.fixture
def video_file(tmp_path, brownian):
    tifffile.imwrite(tmp_path / "video.tif", brownian)
    return tmp_path / "video.tif"


@pytest.fixture
def cli(tmp_path):
    """Runs the command in a subprocess, checks its exit status, and gives its JSON if that was asked for."""

    def run(*arguments, status=0, **options):
        command = [*COMMAND, *map(os.fspath, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **{"cwd": tmp_path} | options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        assert status or not done.stderr
        return json.loads(done.stdout) if "--json" in arguments and done.stdout else done

    return run


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the public test data are not here")
    return SHARED
