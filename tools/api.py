"""The API page's Markdown, made from the signatures and docstrings in the code."""

import ast
import inspect
import json
import re
import textwrap
from functools import cached_property
from pathlib import Path
from typing import Any

from tangle import ROOT

# What the arguments that many calls share mean. `Class.method.argument` overrides a bare name, and null needs no words.
ARGUMENTS = json.loads((ROOT / "nbs/07_manual/arguments.json").read_text("utf-8"))
# The pages that show these names in use. Any other name leads to the page that defines it.
GUIDES = {
    "11_corpus": "Corpus",
    "12_shards": "write_shards",
    "15_datasets": "TokenDataset pack WikiDataset TokenizerBundle",
    "17_splits": "Split",
    "10_drop_in": "speed_up patch_transformers patch_tiktoken unpatch_transformers unpatch_tiktoken "
    "why_not_sped_up without_speed_up",
    "16_other_tokenizers": "tokenize SimpleVocab VocabConfig CharTokenizer OpTokenizer OpConfig "
    "TextTokenizer as_tokenizer",
}


def written_types(target: Any) -> dict[str, str]:
    """Each parameter's type, and the result's, as the source spells it: `CorpusLike`, and not what that stands for."""
    types = {}
    for node in ast.parse(textwrap.dedent(inspect.getsource(target))).body:
        if isinstance(node, ast.ClassDef):
            fields = [field for field in node.body if isinstance(field, ast.AnnAssign)]
            types = {ast.unparse(field.target): field.annotation for field in fields}
            if inspect.isfunction(target.__init__) and target.__init__.__code__.co_filename.endswith(".py"):
                return written_types(target.__init__) | {"return": ""}
        elif isinstance(node, ast.FunctionDef):
            arguments = [argument for argument in ast.walk(node.args) if isinstance(argument, ast.arg)]
            types = {argument.arg: argument.annotation for argument in arguments if argument.annotation}
            types |= {"return": node.returns} if node.returns else {}
    return {name: ast.unparse(annotation).replace("'", "") for name, annotation in types.items()}


def signature_text(target: Any, name: str) -> str:
    """A call's name, arguments and result, wrapped if it is long."""
    types = written_types(target)
    parts: list[str] = []
    for parameter in inspect.signature(target).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        if parameter.name != "self":
            bare, _, default = str(parameter.replace(annotation=parameter.empty)).partition("=")
            if inspect.isfunction(parameter.default):  # whose repr has its address
                default = parameter.default.__name__
            elif len(default) > 200:  # such as the thousand characters of operators
                default = "..."
            typed = f"{bare}: {types[parameter.name]}" if parameter.name in types else bare
            parts.append(f"{typed} = {default}" if default else typed)
    result = f" -> {types['return']}" if types.get("return") else ""
    if len(line := f"{name}({', '.join(parts)}){result}") <= 80:
        return line
    lines = [textwrap.fill(f"    {part},", 88, subsequent_indent=" " * 8) for part in parts]
    return "\n".join([f"{name}(", *lines, f"){result}"])


def entry(target: Any, name: str) -> str:
    """The signature, the docstring, and the arguments that the docstring leaves out."""
    text = inspect.getdoc(target) or ""
    names = [one for one in inspect.signature(target).parameters if one not in ("self", "args", "kwargs")]
    shared = [one for one in names if not re.search(rf"`{one}\b", text)]
    if unexplained := [one for one in shared if one not in ARGUMENTS]:
        raise ValueError(f"{name} does not explain {unexplained}: do that in its docstring, or in arguments.json")
    meanings = {one: ARGUMENTS.get(f"{name}.{one}", ARGUMENTS[one]) for one in shared}
    listed = "".join(f"- `{one}`: {meaning}\n" for one, meaning in meanings.items() if meaning)
    return f"```python\n{signature_text(target, name)}\n```\n\n{text}\n\n{listed}"


def members(cls: Any, name: str) -> list[str]:
    """A class's attributes as a list, and then its methods."""
    names = [one for base in cls.__mro__ if base.__module__.startswith("bpe_nbdev") for one in vars(base)]
    attributes, methods = [], []
    for one in dict.fromkeys(one for one in names if not one.startswith("_")):
        member = getattr(cls, one)
        if inspect.isfunction(member) or inspect.ismethod(member):
            methods.append(f"## {cls.__name__}.{one}\n\n" + entry(member, f"{name}.{one}"))
        elif isinstance(member, property | cached_property):
            attributes.append(f"- `{one}`: {' '.join(str(member.__doc__).split())}\n")
        elif one.isupper():
            attributes.append(f"- `{one}`: the spelling `{member}`.\n")
        elif one not in inspect.signature(cls).parameters:  # which the class's own entry explains
            attributes.append(f"- `{one}`: {ARGUMENTS[one]}\n")
    return ["".join(attributes), *methods]


def page_about(target: Any, name: str) -> str:
    for page, names in GUIDES.items():
        if name in names.split():
            return f"{page}.ipynb"
    (notebook,) = re.findall(r"File to edit: .*?nbs/(.*)\.ipynb", Path(inspect.getfile(target)).read_text("utf-8"))
    return f"../{notebook}.ipynb"


def section(target: Any, name: str) -> str:
    """All about one public name, under a heading that links to its examples."""
    parts = [f"## [{name}]({page_about(target, name)}) {{#{anchor(name)}}}\n"]  # search finds only this level
    if inspect.ismodule(target):
        parts += [f"{target.__doc__}\n", *(section(getattr(target, one), f"{name}.{one}") for one in target.__all__)]
    else:
        parts += [entry(target, name), *(members(target, name) if inspect.isclass(target) else [])]
    return "\n".join(parts)


def anchor(name: str) -> str:
    """A name's anchor. A class and a function may differ only in case."""
    return f"class-{name.lower()}" if name[0].isupper() else name.lower()
