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
    "research",
    "tokenizer",
    "classic checking data research.evaluation",
    "research.plots",
    "__init__",
    "cli",
    "__main__",
]
LAYER_OF = {part: number for number, line in enumerate(LAYERS) for part in line.split()}


def part_of(names):
    """The part that a module belongs to. One of a folder's modules may have a place of its own."""
    return next((part for part in (".".join(names[:2]), names[0]) if part in LAYER_OF), None)


def imported_parts(path):
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for top, *rest in (f"{name}.__init__".split(".") for name in names):
            if top == "bpe_nbdev":
                yield part_of(rest) or "__init__"


def test_imports_follow_the_layers():
    upward = []
    for path in (ROOT / "bpe_nbdev").rglob("*.py"):
        part = part_of(path.relative_to(ROOT / "bpe_nbdev").with_suffix("").parts)
        assert part, f"give {path.name} a place in LAYERS"
        upward += [
            (part, other) for other in imported_parts(path) if other != part and LAYER_OF[other] >= LAYER_OF[part]
        ]
    assert upward == []
