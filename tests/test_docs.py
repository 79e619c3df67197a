"""Every example in the README and the manual runs, and every link leads somewhere."""

import doctest
import importlib
import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import pytest
from tools import extra

import exactcm as cm
from exactcm.api.base import Result
from exactcm.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    source = "\n".join(blocks(page, "pycon"))
    for module, mark in (("matplotlib", "plot"), ("networkx", "networkx")):
        if mark in source:
            extra(module)
    assert not blocks(page, "python"), "examples are pycon blocks, so that they run"
    report = []
    test = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), 0)
    assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, out=report.append).failed, (
        "".join(report)
    )
    for block in blocks(page, "console"):
        for command, expected in re.findall(
            r"^\$ exactcm (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE
        ):
            capsys.readouterr()
            assert main(shlex.split(command)) == 0
            assert doctest.OutputChecker().check_output(expected, capsys.readouterr().out, FLAGS), (
                command
            )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8"))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)


def test_the_readme_leads_to_every_page():
    text = PAGES[0].read_text(encoding="utf-8")
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text]


def result_types():
    found = (k for module in MODULES for k in vars(module).values() if inspect.isclass(k))
    return {kind for kind in found if issubclass(kind, Result)}


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    members = (name for kind in result_types() for name in (*vars(kind), *kind.__annotations__))
    names = {*cm.__all__, *(name for name in members if not name.startswith("_"))}
    assert not {name for name in names if not re.search(rf"[`.]{name}\b", text)}


def test_the_catalog_page_is_current():
    text = (ROOT / "docs" / "catalog.md").read_text(encoding="utf-8")
    for name in cm.catalog.names():
        assert f"`{name}(" in text and cm.catalog.get(name).__doc__.splitlines()[0] in text


def test_each_difference_from_the_report_has_its_test():
    tests = (ROOT / "tests" / "papers" / "test_report.py").read_text(encoding="utf-8")
    for name in re.findall(
        r"`(test_\w+)`", (ROOT / "docs" / "differences.md").read_text(encoding="utf-8")
    ):
        assert f"def {name}(" in tests


MODULES = [cm] + [
    importlib.import_module(found.name)
    for found in pkgutil.walk_packages(cm.__path__, "exactcm.")
    if found.name != "exactcm.__main__"
]


@pytest.mark.parametrize(
    "module", [m for m in MODULES if ">>>" in inspect.getsource(m)], ids=lambda m: m.__name__
)
def test_docstring_examples(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(module, extraglobs={"cm": cm}, optionflags=FLAGS)
    assert result.attempted and not result.failed


def test_everything_that_users_meet_has_a_docstring():
    kinds = result_types()
    members = {
        f"{kind.__name__}.{name}": member
        for kind in kinds
        for name, member in vars(kind).items()
        if not name.startswith("_") and hasattr(member, "__get__")
    }
    public = {name: getattr(cm, name) for name in cm.__all__ if callable(getattr(cm, name))}
    everything = members | public | {x.__name__: x for x in (*kinds, *MODULES)}
    assert not [name for name, member in everything.items() if not member.__doc__]


def test_help_opens_with_how_to_start():
    assert "cm.HMM.from_edges" in cm.__doc__ and len(cm.__doc__.splitlines()) < 60
