import base64
import re
from pathlib import Path

import pytest

import exactcm as cm
from exactcm import catalog

ROOT = Path(cm.__file__).parent.parent


def svg_in(html):
    [data] = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', html)
    return base64.b64decode(data).decode()


def test_without_graphviz_there_is_a_table(monkeypatch):
    monkeypatch.setenv("PATH", "")
    html = catalog.even()._repr_html_()
    assert "<table>" in html
    assert "<img" not in html


def test_large_objects_show_a_table(graphviz):
    for value in (catalog.markov_chain(5), catalog.biased_coin("3^-9999")):
        assert "<img" not in value._repr_html_()


@pytest.fixture
def execute(extra, graphviz, pyplot, tmp_path, monkeypatch):
    """Runs a notebook in a real kernel, in `tmp_path`."""
    nbclient, resources = extra("nbclient"), {"metadata": {"path": str(tmp_path)}}
    extra("ipykernel")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    return lambda x: nbclient.NotebookClient(x, timeout=120, resources=resources).execute()


def test_a_notebook_in_a_real_kernel(extra, execute):
    notebooks = extra("nbformat").v4
    sources = [
        "import exactcm as cm; sns = cm.catalog.sns(); sns",
        "sns.epsilon_machine()",
        "cm.catalog.even().mixed_states()",
        "cm.catalog.golden_mean().bidirectional_machine()",
        "cm.plot(sns.entropy_rate(), q='1/2');",
    ]
    notebook = notebooks.new_notebook(cells=list(map(notebooks.new_code_cell, sources)))
    execute(notebook)
    *diagrams, plot = (cell.outputs[-1].data for cell in notebook.cells)
    for data, text in zip(diagrams, ["0 | q", "0 1ⁿ", "start", "(A, "], strict=True):
        assert text in svg_in(data["text/html"])
    assert "image/png" in plot


def test_the_manuals_notebook_writes_a_page(extra, execute, tikz, tmp_path):
    execute(extra("nbformat").read(ROOT / "docs" / "paper.ipynb", 4))
    page = (tmp_path / "page.tex").read_text(encoding="utf-8")
    assert str(catalog.sns("1/2", "1/3").excess_entropy().evalf(20)) in page
    log = tikz(page.replace("{measures}", f"{{{tmp_path}/measures}}")).with_suffix(".log")
    text = log.read_text(errors="replace")
    assert "(1 page" in text.replace("\n", "") and "Overfull" not in text
    assert cm.Proof.from_json((tmp_path / "certificate.json").read_text(encoding="utf-8")).check()
