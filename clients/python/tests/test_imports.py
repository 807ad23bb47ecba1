"""The client's modules are layers. Imports for types, and those in functions, count too."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import pytest

import tensorwire


def import_graph(root):
    files = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts): path
        for path in root.rglob("*.py")
    }
    graph = {name.removesuffix(".__init__"): set() for name in files}
    for name, path in files.items():
        imported = graph[name.removesuffix(".__init__")]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                written = "." * node.level + (node.module or "")
                source = importlib.util.resolve_name(written, name.rpartition(".")[0])
                members = (f"{source}.{alias.name}" for alias in node.names)
                imported.update(member if member in graph else source for member in members)
    return graph


def test_no_module_imports_itself_through_others():
    graph = import_graph(Path(tensorwire.__file__).parent)
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("tensorwire._dispatch") < order.index("tensorwire._tensor")


def test_a_hidden_cycle_is_found(tmp_path):
    root = tmp_path / "package"
    root.mkdir()
    (root / "a.py").write_text("if TYPE_CHECKING:\n    from .b import B")
    (root / "b.py").write_text("def f():\n    from . import a")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(import_graph(root)).prepare()
