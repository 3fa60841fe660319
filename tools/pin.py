"""Pin what this release promises: `python tools/pin.py` writes tests/released/VERSION, for later ones to honour.

It holds a small file of each stored format with what it gave, and the public interface. Pins are only ever added:
a second run adds what is new, and changes nothing that is there.
"""

import inspect
import json
import re
from dataclasses import replace
from pathlib import Path

import regex
import typer

import bpe_nbdev as package
from bpe_nbdev import cli
from bpe_nbdev.formats.c import source
from bpe_nbdev.model import SPLIT_NAMES, AddedToken

RELEASED = Path(__file__).resolve().parent.parent / "tests" / "released"
TEXT = "The cat's hat,  the CAT'S 12345 hats!\n\n<s> e\u0301 é 中文 😀 <|endoftext|> a+b=7\r\n"  # never change it
SPECIAL = ["<s>", "<|endoftext|>"]


def trained(split="llama3"):
    return package.Tokenizer.train(TEXT * 2, 280, split=split, special_tokens=SPECIAL, bos_token="<s>", pad_token="<s>")


def with_every_field():
    model = trained(regex.compile(r"\w+| ")).model
    added = AddedToken(278, special=False, lstrip=True, rstrip=True, single_word=True, normalized=True), model.added[1]
    switches = {"nfc": True, "prefix_space": True, "whole_pieces": True}
    return package.Tokenizer(replace(model, added=added, metadata='{"chat_template": "{{ a }}"}', **switches))


def shards(layout):
    options = {"format": layout, "shard_tokens": 100, "validation_fraction": 0.4, "allowed_special": "all"}
    return lambda path: package.write_shards(trained(), [TEXT] * 4, path, **options)


WRITERS = {
    **{f"{split}.bpe": lambda path, split=split: trained(split).save(path) for split in SPLIT_NAMES},
    "every_field.bpe": lambda path: with_every_field().save(path),
    "vocabulary.pap": lambda path: package.Tokenizer.train(TEXT, 270, split=None).export(path, "pap"),
    "vocabulary.gguf": lambda path: trained().export(path, "gguf"),
    "folder.hf": lambda path: trained().export(path, "hf"),
    "named.counts": lambda path: package.PieceCounts.from_corpus(TEXT * 2, "gpt2", SPECIAL).save(path),
    "custom.counts": lambda path: package.PieceCounts.from_corpus(TEXT, regex.compile(r"\w+")).save(path),
    **{f"{layout}.shards": shards(layout) for layout in ["bin", "llmc", "megatron"]},
    "vocabulary.words": lambda path: package.SimpleVocab.build([TEXT]).save(path),
    "vocabulary.characters": lambda path: package.CharTokenizer.build([TEXT]).save(path),
    "folder.operators": lambda path: package.OpTokenizer.build(["a+b=7"], strict=True).save_pretrained(path),
}


def results_of(path):
    """What a stored file gives, as JSON values."""
    if path.suffix == ".counts":
        counts = package.PieceCounts.load(path)
        pieces = [[piece.hex(), count] for piece, count in counts.items()]
        found = {"pieces": pieces, "split": counts.split, "special": counts.special_tokens, "dropped": counts.dropped}
    elif path.suffix == ".shards":
        parts = {part: package.TokenDataset(path, 20, part=part, verify=True) for part in ["train", "validation"]}
        found = {part: [rows.tolist() for rows in data.take(range(len(data)))] for part, data in parts.items()}
    elif path.suffix == ".words":
        words = package.SimpleVocab.load(path)
        found = {"fingerprint": words.fingerprint, "ids": words.encode(TEXT, 30)}
    elif path.suffix == ".characters":
        characters = package.CharTokenizer.load(path)
        found = {"fingerprint": characters.fingerprint, "ids": characters.encode(TEXT)}
    elif path.suffix == ".operators":
        operators = package.OpTokenizer.from_pretrained(path)
        found = {"fingerprint": operators.fingerprint, "ids": operators.encode("b+a=7")}
    else:
        tok = package.Tokenizer.load(path)
        ids = tok.encode(TEXT, allowed_special="all")
        found = {"fingerprint": tok.fingerprint, "ids": ids, "plain ids": tok.encode(TEXT), "text": tok.decode(ids)}
    return json.loads(json.dumps(found))


def parameters_of(function):
    """By name: the position or None, whether the name may be used, and the default or None."""
    return {
        p.name: {
            "position": place if p.kind <= p.POSITIONAL_OR_KEYWORD else None,
            "by name": p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY),
            "default": "any number" if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) else default_of(p.default),
        }
        for place, p in enumerate(inspect.signature(function).parameters.values())
    }


def default_of(value):
    if value is inspect.Parameter.empty:
        return None
    return repr(value) if isinstance(value, str | bytes | int | float | tuple | None) else type(value).__name__


def python_names(name, thing):
    yield name, parameters_of(thing) if inspect.isroutine(thing) else {}
    if inspect.ismodule(thing):
        members = thing.__all__
    elif inspect.isclass(thing):
        ours = [base for base in thing.__mro__ if base.__module__.startswith(package.__name__)]
        protocol = ("__init__", "__len__", "__iter__", "__getitem__", "__add__")
        members = {m for base in ours for m in vars(base) if not m.startswith("_") or m in protocol}
        members -= {"__init__"} if getattr(thing, "_is_protocol", False) else set()
    else:
        members = []
    for member in sorted(members):
        yield from python_names(f"{name}.{member}", getattr(thing, member))


def commands():
    for name, command in typer.main.get_command(cli.app).commands.items():
        flags = {}
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        for p in command.params:
            place = arguments.index(p) if p in arguments else None
            facts = {
                "position": place,
                "by name": place is None,
                "default": None if p.required else default_of(p.default),
            }
            flags |= dict.fromkeys([*p.opts, *p.secondary_opts] if place is None else [f"argument {place}"], facts)
        yield f"bpe-nbdev {name}", flags


def c_declarations():
    header = " ".join(re.sub(r"(?s)/\*.*?\*/", "", source("bpe.h")).split())
    functions = re.findall(r"(?:const )?\w+ \*?bpe_\w+\([^)]*\)", header)
    constants = re.findall(r"BPE_\w+ = \d+|#define BPE_NO_ID \w+", header)
    return ((f"bpe.h: {declaration}", {}) for declaration in functions + constants)


def interface():
    """Each public name, command and C declaration, with its parameters."""
    return dict([*python_names(package.__name__, package), *commands(), *c_declarations()])


def escaped(fact):
    """`repr` escapes the characters that this Python's Unicode lacks, so all of them are compared as escapes."""
    return fact.encode("ascii", "backslashreplace") if isinstance(fact, str) else fact


def breaks(pinned, current):
    """Yield each change that could stop a program that was written against `pinned`."""
    for name, old in pinned.items():
        if (new := current.get(name)) is None:
            yield f"{name} is gone"
            continue
        for parameter, was in old.items():
            now = new.get(parameter)
            promised = {key: fact for key, fact in was.items() if fact is not None and fact is not False}
            if now is None or any(escaped(fact) != escaped(now[key]) for key, fact in promised.items()):
                yield f"{name}: {parameter} was {was}, and is {now}"
        yield from (f"{name} now requires {p}" for p in new if p not in old and new[p]["default"] is None)


def add_to(path, entries):
    """Keep what is pinned, one entry a line."""
    pinned = entries | (json.loads(path.read_bytes()) if path.exists() else {})
    path.write_text(
        "{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(pinned.items())) + "\n}\n"
    )


if __name__ == "__main__":
    (folder := RELEASED / package.__version__).mkdir(parents=True, exist_ok=True)
    for file, write in WRITERS.items():
        if not (folder / file).exists():
            write(folder / file)
    add_to(folder / "results.json", {file: results_of(folder / file) for file in WRITERS})
    add_to(folder / "interface.json", interface())
