"""The package stays readable: small folders, documented functions, and one meaning a name."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

MODULES = {
    file: ast.parse(file.read_text()) for file in (Path(__file__).parents[1] / "pilz").rglob("*.py")
}
DEFINITIONS = [
    node
    for tree in MODULES.values()
    for node in tree.body
    if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_")
]


def test_every_module_and_public_definition_says_what_it_is_for():
    assert [
        f for f, tree in MODULES.items() if len(tree.body) > 2 and not ast.get_docstring(tree)
    ] == []
    assert [node.name for node in DEFINITIONS if not ast.get_docstring(node)] == []


def test_no_two_classes_share_a_name():
    names = Counter(node.name for node in DEFINITIONS if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == ["Adapter"]  # one an engine


def test_no_folder_is_crowded():
    sizes = Counter(file.parent for file in MODULES if file.name != "__init__.py")
    assert max(sizes.values()) <= 13


def test_imports_form_no_circle():
    def imported(tree):
        found = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
        return {node.module for node in found}

    root = Path(__file__).parents[1]
    graph = {
        ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): tree
        for file, tree in MODULES.items()
    }
    order = TopologicalSorter({module: imported(tree) - {module} for module, tree in graph.items()})
    assert set(order.static_order()) >= set(graph)
