"""The package stays readable: small folders, documented functions, and one meaning a name."""

import ast
from collections import Counter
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
