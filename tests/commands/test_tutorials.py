"""The tutorials whose commands need a shell. Those of the other pages are run by test_project.py."""

import re
import shlex
import shutil
import subprocess

import pytest

import aiuq_cli as aiuq

from conftest import COMMAND, ROOT, holds

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="the tutorials are written for bash")


def follow(page, folder):
    blocks = re.findall(r"^```bash\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    script = f'set -e\naiuq() {{ {shlex.join(COMMAND)} "$@"; }}\n' + "".join(blocks)
    done = subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_two_conditions(tmp_path):
    assert "ratio to control" in follow("groups.md", tmp_path)
    results = list(map(aiuq.load_result, (tmp_path / "results" / "summary.aiuq").glob("*/result.json")))
    assert len(results) == 2
    assert all(holds(result.ratios["drug"].value, 0.5) and result.ratios["drug"].upper < 1 for result in results)
    assert len(list(tmp_path.rglob("groups.pdf"))) == len(list(tmp_path.rglob("groups_figure.csv"))) == 1


@pytest.mark.long
def test_a_gelling_series(tmp_path):
    assert re.search(r"gel_time_logistic .* min", follow("series.md", tmp_path))
    free, trapped = (aiuq.load_result(tmp_path / "times.aiuq" / f"series_{model}") for model in ("free", "ou"))
    assert trapped.parameters["gel_time_logistic"].estimate == pytest.approx(8.5 * 60, abs=60)  # from the taus
    exponents = [free.quantities(point)["exponent"].estimate for point in free.points]
    assert exponents[0] > 0.6 > 0.2 > exponents[-1]
    assert (tmp_path / "times.aiuq" / "series_free" / "moduli.pdf").is_file()
