"""Each part of the package imports only from the lines above its own."""

import ast
from importlib.util import resolve_name

from conftest import ROOT

LAYERS = [
    "errors files display progress signatures unicode_table _engine _modidx",
    "model protocol parallel",
    "layout batch",
    "reference engine corpus lexical",
    "memory workers",
    "jobs formats",
    "counting",
    "counts",
    "training encoding",
    "alignment",
    "tokenizer",
    "classic checking",
    "__init__",
    "cli",
    "__main__",
]
LAYER_OF = {part: number for number, line in enumerate(LAYERS) for part in line.split()}


def imported_parts(path):
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for top, part, *_ in (f"{name}.__init__".split(".") for name in names):
            if top == "bpe_nbdev":
                yield part if part in LAYER_OF else "__init__"


def test_imports_follow_the_layers():
    upward = []
    for path in (ROOT / "bpe_nbdev").rglob("*.py"):
        part = path.relative_to(ROOT / "bpe_nbdev").parts[0].removesuffix(".py")
        assert part in LAYER_OF, f"give {part} a place in LAYERS"
        upward += [
            (part, other) for other in imported_parts(path) if other != part and LAYER_OF[other] >= LAYER_OF[part]
        ]
    assert upward == []
