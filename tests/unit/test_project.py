"""The layout holds, and the docs and examples are true."""

import ast
import graphlib
import re
import runpy
import shlex
import shutil

import pytest

from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = sorted((ROOT / "aiuq_cli").rglob("*.py"))
LAYERS = [
    *("__main__", "api", "commands", "batch", "report", "analyses", "pipeline", "simulation", "video", "tables"),
    *(
        "scattering.space",
        "scattering.baselines",
        "scattering.estimate",
        "scattering.likelihood",
        "scattering.recording",
    ),
    *("scattering.modes", "regression", "latent", "material", "results", "settings", "models", "numerics", "support"),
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


def module_name(source):
    return ".".join(source.relative_to(ROOT / "aiuq_cli").with_suffix("").parts).removesuffix(".__init__")


def imports():
    """The modules that each one imports, wherever in its file it does so. The package's lazy front is left out."""
    modules = {module_name(source): source for source in SOURCES if source != ROOT / "aiuq_cli" / "__init__.py"}
    for name, source in modules.items():
        nodes = (node for node in ast.walk(ast.parse(source.read_text())) if isinstance(node, ast.ImportFrom))
        named = {f"{node.module}{end}" for node in nodes for end in ("", *(f".{one.name}" for one in node.names))}
        yield name, {other for other in modules if f"aiuq_cli.{other}" in named}


def test_imports_point_down_and_form_no_circle():
    def depth(module):
        return next(place for place, layer in enumerate(LAYERS) if f"{module}.".startswith(f"{layer}."))

    graph = dict(imports())
    assert [(name, other) for name in graph for other in graph[name] if depth(other) < depth(name)] == []
    graphlib.TopologicalSorter(graph).prepare()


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


def test_the_reference_is_that_of_the_settings():
    generator = runpy.run_path(ROOT / "docs" / "make_reference.py")
    assert generator["page"]() == generator["PAGE"].read_text(), "run make reference"


def test_every_warning_is_explained():
    code = "".join(source.read_text() for source in SOURCES)
    raised = set(re.findall(r'(?:Notice\(\s*|"code": )"(\w+)"', code))
    assert raised == set(re.findall(r"^\| `(\w+)`", (ROOT / "docs" / "warnings.md").read_text(), re.MULTILINE))
