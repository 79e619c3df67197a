"""The design that docs/methods.md describes: imports run one way, and packages keep their secrets."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import exactcm

ROOT = Path(exactcm.__file__).parent
LAYERS = [
    "errors",
    "budget",
    "caching",
    "algebra",
    "quantities",
    "models",
    "beliefs",
    "machines",
    "measures",
    "laws",
    "proofs",
    "mixtures",
    "inference",
    "render",
    "api",
    "catalog",
    "pictures",
    "files",
    "commands",
    "cli",
    "__main__",
]
TREES = {
    ".".join(("exactcm", *path.relative_to(ROOT).with_suffix("").parts)): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in ROOT.rglob("*.py")
    if path.stem != "__init__"
}
#: Public in named tuples and in sympy, despite the underscore.
BORROWED = {
    "_replace",
    "_asdict",
    "_make",
    "_fields",
    "_prec",
    "_mpf_",
    "_xreplace",
    "_eval_subs",
    "_eval_nseries",
    "_from_args",
    "_from_mpmath",
    "_print",
    "_new",
    "_imp_",
    "_as_ordered_terms",
}


def package(module):
    return module.split(".")[1]


def imported(tree):
    """Each module of ours that is imported from, with the name taken from it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("exactcm"):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in TREES else node.module, alias.name
        elif isinstance(node, ast.Import):
            yield from ((a.name, "") for a in node.names if a.name.startswith("exactcm"))


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in BORROWED


def defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            yield getattr(node, "id", None) or getattr(node, "attr", "")


def trespasses(trees):
    """Private names that a module imports, and private attributes that only another package defines."""
    own = defaultdict(set)
    for module, tree in trees.items():
        own[package(module)].update(defined(tree))
    found = set()
    for module, tree in trees.items():
        found |= {(module, name) for _, name in imported(tree) if is_private(name)}
        attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        found |= {(module, name) for name in attributes - own[package(module)] if is_private(name)}
    return found


GRAPH = {
    name: {target for target, _ in imported(tree)} - {"exactcm"} for name, tree in TREES.items()
}


def test_each_layer_imports_only_from_those_before_it():
    for name, targets in GRAPH.items():
        for target in targets:
            assert LAYERS.index(package(target)) <= LAYERS.index(package(name)), (name, target)


def test_no_modules_form_a_cycle():
    assert set(TopologicalSorter(GRAPH).static_order()) >= set(TREES)


def test_no_package_reaches_for_the_private_names_of_another():
    assert not trespasses(TREES)


def test_a_trespass_would_be_seen():
    code = "from exactcm.algebra.fields import _height\nvalue._amount"
    found = trespasses(TREES | {"exactcm.files.new": ast.parse(code)})
    assert found == {("exactcm.files.new", "_height"), ("exactcm.files.new", "_amount")}


def test_no_object_writes_into_the_attributes_of_another():
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and node.attr == "__dict__":
                assert ast.unparse(node.value) == "self", module


def test_the_name_of_a_type_has_one_meaning():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            targets = [getattr(target, "id", "") for target in getattr(node, "targets", ())]
            for name in [node.name] if isinstance(node, ast.ClassDef) else targets:
                if name[:1].isupper() and not name.isupper():
                    homes[name].append(module)
    assert not {name: modules for name, modules in homes.items() if len(modules) > 1}


def test_only_an_atom_knows_its_kind():
    from exactcm.quantities.terms import KINDS

    kinds = {kind.__name__ for kind in KINDS.values()}
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "isinstance":
                assert kinds.isdisjoint(ast.unparse(node.args[1]).split(" | ")), module


def test_types_are_shipped():
    assert (ROOT / "py.typed").exists()


def test_every_public_name_can_be_reached():
    assert all(getattr(exactcm, name) is not None for name in exactcm.__all__)
    assert not hasattr(exactcm, "nothing")
