"""The layout holds, and the docs and examples are true."""

import ast
import importlib
import re
import shlex
import shutil

import pytest

from aiuq_cli.commands.app import COMMANDS

from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = sorted((ROOT / "aiuq_cli").rglob("*.py"))
LAYERS = [
    "__init__ __main__ commands api",
    "batch",
    "report",
    "analyses",
    "pipeline",
    "video simulation tables",
    "scattering calibration latent rheology gelation",
    "settings models formula",
    "numerics",
    "errors notices files machine lazy __version__",
]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    for name in ("configs", "sample_data"):
        shutil.copytree(
            ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.aiuq"), copy_function=shutil.copy2
        )
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("aiuq ")]


def imported(source):
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("aiuq_cli"):
            yield from node.module.split(".")[1:2] or (alias.name for alias in node.names)


def test_imports_point_down():
    depth = {name: place for place, layer in enumerate(LAYERS) for name in layer.split()}
    for source in SOURCES:
        own = depth[source.relative_to(ROOT).parts[1].removesuffix(".py")]
        assert [name for name in imported(source) if depth[name] < own] == [], source


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) or blocks(page, "python")], ids=lambda page: page.name
)
def test_the_examples_in_the_docs_run(cli, clone, page):
    for words in commands(page):
        cli(*words)
    for code in blocks(page, "python"):
        exec(code, {})


@pytest.mark.parametrize("config", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_each_config_runs_as_its_first_line_says(cli, clone, config):
    words = shlex.split(config.read_text().splitlines()[0].removeprefix("# aiuq "))
    assert cli(*words).stdout


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / (target or page.name)
            assert path.exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], (
                page,
                anchor,
            )


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "run"])
def test_the_reference_lists_every_setting(command):
    reference = (ROOT / "docs" / "reference.md").read_text().replace("\\|", "|")
    for name, field in importlib.import_module(f"aiuq_cli.commands.{command}").command.schema.model_fields.items():
        assert not field.description or re.search(rf"`{name}` .* {re.escape(field.description)}", reference), name


def test_every_warning_is_explained():
    code = "".join(source.read_text() for source in SOURCES)
    raised = set(re.findall(r'(?:Notice\(\s*|"code": )"(\w+)"', code))
    assert raised == set(re.findall(r"^\| `(\w+)`", (ROOT / "docs" / "warnings.md").read_text(), re.MULTILINE))
