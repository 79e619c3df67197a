import ast
from pathlib import Path

import exactcm

ROOT = Path(exactcm.__file__).parent
LAYERS = [
    "errors",
    "budget",
    "caching",
    "algebra",
    "quantities",
    "theory",
    "proofs",
    "inference",
    "render",
    "api",
    "catalog",
    "files",
    "commands",
    "cli",
    "__main__",
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("exactcm"):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in MODULES else node.module


MODULES = {
    ".".join(("exactcm", *path.relative_to(ROOT).with_suffix("").parts)): path
    for path in ROOT.rglob("*.py")
    if path.stem != "__init__"
}
GRAPH = {name: set(imports(path)) - {"exactcm"} for name, path in MODULES.items()}


def test_each_layer_imports_only_from_those_before_it():
    for name, targets in GRAPH.items():
        for target in targets:
            assert LAYERS.index(target.split(".")[1]) <= LAYERS.index(name.split(".")[1]), (
                name,
                target,
            )


def test_no_modules_form_a_cycle():
    from graphlib import TopologicalSorter

    assert set(TopologicalSorter(GRAPH).static_order()) >= set(MODULES)


def test_the_checker_shares_no_search_code():
    searching = {
        "sequence_prover",
        "model_prover",
        "quantity_prover",
        "normal_form",
        "collecting",
        "invariant",
        "elimination",
        "shifts",
    }
    for name in ("checker", "quantity_checker", "certificate"):
        assert (
            not {target.rpartition(".")[2] for target in GRAPH[f"exactcm.proofs.{name}"]}
            & searching
        )


def test_types_are_shipped():
    assert (ROOT / "py.typed").exists()


def test_every_public_name_can_be_reached():
    assert all(getattr(exactcm, name) is not None for name in exactcm.__all__)
    assert not hasattr(exactcm, "nothing")
