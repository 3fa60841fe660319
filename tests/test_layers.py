"""A package imports only from the rows above its own, and no modules import each other in a circle."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name

import pytest
from conftest import ROOT

LAYERS = [
    "support _engine _modidx",
    "core corpus lexical",
    "engine",
    "formats training",
    "analysis.showing analysis.explaining",
    "chat drop_in",
    "tokenizer reference",
    "analysis classic checking data",
    "__init__",
    "cli __main__",
]
ROW_OF = {part: number for number, line in enumerate(LAYERS) for part in line.split()}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "bpe_nbdev").rglob("*.py")
}


def imported_modules(path):
    """Those in functions too."""
    package = ".".join(path.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
            yield from (name if name in FILES or name == "bpe_nbdev._engine" else module for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imports():
    return {module: set(imported_modules(path)) & FILES.keys() for module, path in FILES.items()}


def part_of(module):
    """A module's package, unless the layers name the module itself."""
    name = f"{module}.__init__".removeprefix("bpe_nbdev.").split(".")
    return ".".join(name[:2]) if ".".join(name[:2]) in ROW_OF else name[0]


def upward(graph):
    edges = {(part_of(module), part_of(other)) for module in graph for other in graph[module]}
    edges -= {("__main__", "cli"), ("analysis.explaining", "analysis.showing")}
    return sorted((part, other) for part, other in edges if part != other and ROW_OF[other] >= ROW_OF[part])


def test_imports_follow_the_layers():
    assert upward(imports()) == []
    assert upward({"bpe_nbdev.core.heap": ["bpe_nbdev.engine"]}) == [("core", "engine")]


def test_no_import_goes_in_a_circle():
    graph = imports()
    # The one exception: `to_transformers` returns a class that must be able to load an OpTokenizer.
    graph["bpe_nbdev.lexical.operators"].remove("bpe_nbdev.lexical.hf")
    TopologicalSorter(graph).prepare()
    graph["bpe_nbdev.core.pairs"].add("bpe_nbdev.core.heap")
    with pytest.raises(CycleError):
        TopologicalSorter(graph).prepare()


def test_the_top_is_small_and_every_module_says_what_it_holds():
    assert len([path for path in (ROOT / "bpe_nbdev").glob("*.py") if path.stem != "_modidx"]) <= 5
    texts = {name: path.read_text("utf-8") for name, path in FILES.items() if path.stem != "_modidx"}
    assert [name for name, text in texts.items() if text and not ast.get_docstring(ast.parse(text)).endswith(".")] == []
