"""The source stays easy to enter."""

import ast
from collections import Counter

from tests.specs.test_packaging import SETTINGS
from tests.support import ROOT

MODULES = [path for top in SETTINGS["package-dir"].values() for path in (ROOT / top).rglob("*.py")]
TREES = {path: ast.parse(path.read_text()) for path in MODULES}


def test_one_name_means_one_class():
    classes = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in classes.items() if count > 1] == []


def test_no_folder_has_more_than_15_modules():
    folders = Counter(path.parent for path in MODULES if not path.name.startswith("__"))
    assert [folder for folder, count in folders.items() if count > 15] == []


def test_every_module_says_what_it_does():
    assert [path for path, tree in TREES.items() if not ast.get_docstring(tree)] == []
