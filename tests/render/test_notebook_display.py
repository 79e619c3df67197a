import base64
import re
from pathlib import Path

import exactcm as cm
from exactcm import catalog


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


def test_a_notebook_in_a_real_kernel(extra, graphviz, pyplot, tmp_path, monkeypatch):
    nbclient, notebooks = extra("nbclient"), extra("nbformat").v4
    extra("ipykernel")
    monkeypatch.setenv("PYTHONPATH", str(Path(cm.__file__).parent.parent))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    sources = [
        "import exactcm as cm; sns = cm.catalog.sns(); sns",
        "sns.epsilon_machine()",
        "cm.catalog.even().mixed_states()",
        "cm.catalog.golden_mean().bidirectional_machine()",
        "cm.plot(sns.entropy_rate(), q='1/2');",
    ]
    notebook = notebooks.new_notebook(cells=list(map(notebooks.new_code_cell, sources)))
    resources = {"metadata": {"path": str(tmp_path)}}
    nbclient.NotebookClient(notebook, timeout=120, resources=resources).execute()
    *diagrams, plot = (cell.outputs[-1].data for cell in notebook.cells)
    for data, text in zip(diagrams, ["0 | q", "0 1ⁿ", "start", "(A, "], strict=True):
        assert text in svg_in(data["text/html"])
    assert "image/png" in plot
