"""Pin what this release promises: `python tools/pin.py` writes tests/released/VERSION, for later ones to honour.

It holds a small file of each stored format with what it gave, a pickle of each public class, and the public
interface. Pins are only ever added: a second run adds what is new, and changes nothing that is there.
Run it with the lowest NumPy allowed, whose pickles every later one can read.
"""

import contextlib
import inspect
import json
import os
import pickle
import re
import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from unittest import mock

import regex

import bpe_nbdev as package
from bpe_nbdev import cli
from bpe_nbdev.core.model import SPLIT_NAMES, AddedToken, Split, build_model
from bpe_nbdev.corpus import as_conversations, as_corpus
from bpe_nbdev.corpus.options import USUAL_SIZES, Sizes
from bpe_nbdev.formats.c import source
from bpe_nbdev.formats.tiktoken import pattern_of

ROOT = Path(__file__).resolve().parent.parent
RELEASED = ROOT / "tests" / "released"
CORPUS, CONVERSATIONS = "corpus.jsonl", "conversations.jsonl"
TEXT = "The cat's hat,  the CAT'S 12345 hats!\n\n<s> e\u0301 é 中文 😀 <|endoftext|> a+b=7\r\n"  # never change it
SPECIAL = ["<s>", "<|endoftext|>"]


def trained(split="llama3"):
    return package.Tokenizer.train(TEXT * 2, 280, split=split, special_tokens=SPECIAL, bos_token="<s>", pad_token="<s>")


def with_every_field():
    model = trained(Split(r"\w+| ", "compiled")).model
    added = AddedToken(278, special=False, lstrip=True, rstrip=True, single_word=True, normalized=True), model.added[1]
    switches = {"nfc": True, "prefix_space": True, "whole_pieces": True}
    return package.Tokenizer(replace(model, added=added, metadata='{"chat_template": "{{ a }}"}', **switches))


def shards(layout):
    options = {"format": layout, "shard_tokens": 100, "validation_fraction": 0.4, "allowed_special": "all"}
    return lambda path: package.write_shards(trained(), [TEXT] * 4, path, validation_by="position", **options)


def shard_the_corpus(release, out, sizes=USUAL_SIZES):
    corpus = as_corpus(package.Corpus(release / CORPUS, field="body", errors="replace")).with_sizes(sizes)
    options = {"format": "megatron", "shard_tokens": 200, "validation_fraction": 0.2, "allowed_special": "all"}
    return package.write_shards(package.Tokenizer.load(release / "llama3.bpe"), corpus, out, threads=1, **options)


def shard_half(path, shard=shard_the_corpus):
    def rename_or_stop(source, target, rename=os.replace):
        if Path(target).name == "train_000002.bin":
            raise KeyboardInterrupt
        rename(source, target)

    with mock.patch("os.replace", rename_or_stop), contextlib.suppress(KeyboardInterrupt):
        shard(path.parent, path, Sizes(part_bytes=400))


def with_every_later_field():
    steps = [package.Split(r"\n+", "merged_with_next"), package.Split(r"\w+", "contiguous", on_bytes=True), "gpt2"]
    model = package.Tokenizer.train(TEXT * 2, 280, split=steps, normalize="NFKC", special_tokens=SPECIAL).model
    return package.Tokenizer(replace(model, prefix_space=True, prefix_rule="first", replace_invalid=True))


def over_characters():
    """As a sentencepiece model is held."""
    tokens = [b"<s>", *(bytes([byte]) for byte in range(256)), b" ", b"a", b"t", "中".encode(), b"at", b" at"]
    fields = {"byte_fallback": 1, "space_marks": True, "prefix_space": True, "prefix_rule": "always"}
    return package.Tokenizer(build_model(tokens, [(258, 259, 261), (257, 261, 262)], added=[AddedToken(0)], **fields))


def shard_the_conversations(release, out, sizes=USUAL_SIZES):
    tok = package.Tokenizer.load(release / "chatml.bpe")
    options = {"learn": "assistant", "shard_tokens": 300, "validation_fraction": 0.2, "threads": 1}
    return package.write_shards(tok, as_conversations(release / CONVERSATIONS).with_sizes(sizes), out, **options)


def wiki():
    return package.WikiDataset("lines.txt", 20, 2, tokenizer="llama3.bpe", shard_dir="wiki")


def with_basic_merges():
    (basic := package.BasicTokenizer()).train(TEXT, 260)
    return basic


def words():
    return package.SimpleVocab.build([TEXT])


def operators():
    return package.OpTokenizer.build(["a+b=7"])


def lists(arrays):
    return [array.tolist() for array in arrays]


def encoded(tokenizer):
    return tokenizer.encode(TEXT)


# For each class, how to make an object in the release's folder, and what to ask of it.
CHAT = [{"role": "user", "content": "the cat?"}, {"role": "assistant", "content": "the hat"}]
OBJECTS = {
    "Tokenizer": (with_every_field, lambda tok: [tok.fingerprint, encoded(tok)]),
    "Model": (lambda: with_every_field().model, lambda model: encoded(package.Tokenizer(model))),
    "PlainTokenizer": (lambda: package.reference.PlainTokenizer(with_every_field().model), encoded),
    "BasicTokenizer": (with_basic_merges, encoded),
    "Batch": (lambda: trained().encode_batch([TEXT, "a"]), lambda batch: lists(batch.padded())),
    "Corpus": (lambda: package.Corpus(CORPUS, field="body"), lambda corpus: [list(corpus), corpus.fingerprint()]),
    "Corpus-part": (lambda: package.Corpus(CORPUS, field="body").parts(400)[1], lambda c: [list(c), c.fingerprint()]),
    "PieceCounts": (lambda: package.PieceCounts.from_corpus(TEXT), lambda c: package.Tokenizer.train(c, 260).merges),
    "Dropped": (lambda: package.PieceCounts.from_corpus(TEXT).dropped, list),
    "TokenDataset": (lambda: package.TokenDataset("bin.shards", 20), lambda data: lists(next(data.batches(2, seed=0)))),
    "WikiDataset": (wiki, lambda data: asdict(data.stat())),
    "Batches": (lambda: wiki().tokens_ds(), lambda batches: lists(next(iter(batches)))),
    "Statistics": (lambda: wiki().stat(), asdict),
    "TokenizerBundle": (lambda: wiki().tokenizer_bundle(), lambda bundle: bundle.decode([104, bundle.end_of_text])),
    "SimpleVocab": (words, lambda vocab: vocab.encode(TEXT, 30)),
    "WordAdapter": (lambda: words().as_protocol(), encoded),
    "VocabConfig": (package.VocabConfig, asdict),
    "CharTokenizer": (lambda: package.CharTokenizer.build([TEXT]), encoded),
    "OpTokenizer": (operators, lambda op: [op.fingerprint, encoded(op)]),
    "OpAdapter": (lambda: operators().in_mode("definition"), encoded),
    "OpConfig": (lambda: package.OpConfig(keywords=["mod"]), lambda config: config.symbols),
    "Report": (lambda: package.crosscheck(trained(), [TEXT]), lambda report: [report.ok, report.engines["c"].status]),
    "Evaluation": (lambda: package.evaluate(trained(), TEXT), lambda result: [result.tokens, bool(repr(result))]),
    "Comparison": (lambda: package.compare({"a": trained()}, {"b": TEXT}), lambda result: result.rows()[0]["tokens"]),
    "TokenView": (lambda: trained().show(TEXT), lambda view: view.text()),
    "Split": (lambda: package.Split(r"\d", "contiguous"), list),
    "Chunk": (lambda: trained().chunks(TEXT, 20)[1], list),
    "Chat": (lambda: trained().with_chat_template("chatml").encode_chat(CHAT), lambda chat: [chat.ids, chat.mask]),
    "PackedRows": (lambda: package.pack([[1, 2], [3]], 4, pad_id=0), lambda rows: lists(rows[0].values())),
    "Mixture": (
        lambda: package.TokenDataset.mix([package.TokenDataset("bin.shards", 20)] * 2, [1, 3]),
        lambda data: lists(next(data.batches(4, seed=0))),
    ),
    "Audit": (lambda: package.evaluate(trained(), TEXT).audit, lambda audit: [use.id for use in audit.rare]),
    "Explanation": (lambda: trained().explain(" hats"), lambda explanation: [explanation.ids, explanation.text()]),
}


def write_pickle(path):
    """With relative paths, so that the pickle works in any checkout."""
    with contextlib.chdir(path.parent.parent), mock.patch.object(Path, "absolute", lambda path: path):
        thing = OBJECTS[path.stem][0]()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(pickle.dumps(thing))


WRITERS = {
    **{f"{split}.bpe": lambda path, split=split: trained(split).save(path) for split in SPLIT_NAMES},
    "every_field.bpe": lambda path: with_every_field().save(path),
    "vocabulary.pap": lambda path: package.Tokenizer.train(TEXT, 270, split=None).export(path, "pap"),
    "vocabulary.gguf": lambda path: trained().export(path, "gguf"),
    "folder.hf": lambda path: trained().export(path, "hf"),
    "named.counts": lambda path: package.PieceCounts.from_corpus(TEXT * 2, "gpt2", SPECIAL).save(path),
    "custom.counts": lambda path: package.PieceCounts.from_corpus(TEXT, regex.compile(r"\w+")).save(path),
    **{f"{layout}.shards": shards(layout) for layout in ["bin", "llmc", "megatron", "nanogpt"]},
    "vocabulary.words": lambda path: package.SimpleVocab.build([TEXT]).save(path),
    "vocabulary.characters": lambda path: package.CharTokenizer.build([TEXT]).save(path),
    "folder.operators": lambda path: package.OpTokenizer.build(["a+b=7"], strict=True).save_pretrained(path),
    "finished.resumable": lambda path: shard_the_corpus(path.parent, path),
    "unfinished.resumable": shard_half,
    "later_fields.bpe": lambda path: with_every_later_field().save(path),
    "characters.bpe": lambda path: over_characters().save(path),
    "squeezing.bpe": lambda path: package.Tokenizer(replace(over_characters().model, squeeze_spaces=True)).save(path),
    "steps.counts": lambda path: package.PieceCounts.from_corpus(TEXT, "deepseek", normalize="NFKC").save(path),
    "chatml.bpe": lambda path: trained().with_chat_template("chatml").save(path),
    "finished.masked": lambda path: shard_the_conversations(path.parent, path),
    "unfinished.masked": lambda path: shard_half(path, shard_the_conversations),
    **{f"pickles/{name}.pickle": write_pickle for name in OBJECTS},
}


def results_of(path):
    """What a stored file gives, as JSON values."""
    if path.suffix == ".pickle":
        with contextlib.chdir(path.parent.parent):
            found = {"answer": OBJECTS[path.stem][1](pickle.loads(path.read_bytes()))}
    elif path.suffix == ".resumable":
        with tempfile.TemporaryDirectory() as scratch:
            found = shard_the_corpus(path.parent, shutil.copytree(path, Path(scratch, "shards")))
    elif path.suffix == ".masked":
        with tempfile.TemporaryDirectory() as scratch:
            found = shard_the_conversations(path.parent, out := shutil.copytree(path, Path(scratch, "shards")))
            found |= {
                "rows": [lists(row.values()) for row in package.TokenDataset(out, 100, rows="packed", verify=True)]
            }
    elif path.suffix == ".counts":
        counts = package.PieceCounts.load(path)
        pieces = [[piece.hex(), count] for piece, count in counts.items()]
        split = [step[:1] if step[1] == "compiled" else step for step in counts.split]  # as it was pinned
        found = {"pieces": pieces, "split": split, "special": counts.special_tokens, "dropped": counts.dropped}
    elif path.suffix == ".shards":
        parts = {part: package.TokenDataset(path, 20, part=part, verify=True) for part in ["train", "validation"]}
        found = {part: [rows.tolist() for rows in data.take(range(len(data)))] for part, data in parts.items()}
    elif path.suffix == ".words":
        vocab = package.SimpleVocab.load(path)
        found = {"fingerprint": vocab.fingerprint, "ids": vocab.encode(TEXT, 30)}
    elif path.suffix == ".characters":
        characters = package.CharTokenizer.load(path)
        found = {"fingerprint": characters.fingerprint, "ids": characters.encode(TEXT)}
    elif path.suffix == ".operators":
        op = package.OpTokenizer.from_pretrained(path)
        found = {"fingerprint": op.fingerprint, "ids": op.encode("b+a=7")}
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
    yield name, parameters_of(thing) if inspect.isroutine(thing) and callable(thing) else {}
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
    for name, command in cli.app.commands.items():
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


def returned_objects():
    """One object of each class that public calls return."""
    objects = [make() for make, _ in OBJECTS.values()]
    report = package.crosscheck(trained(), [TEXT])
    with mock.patch.object(package.Tokenizer, "encode", lambda *_, **__: []):
        difference = package.crosscheck(trained(), [TEXT]).engines["c"].difference
    piece = trained().explain("a").pieces[0]
    inner = [report.engines["c"], difference, trained().show("a").tokens[0], piece, piece.nodes[0]]
    return [*objects, *inner, trained().stream_decoder(), trained().model.added[0], with_every_field().model.split[0]]


def returned_interface(release):
    """The members of what public calls return, and the one promised function that is not at the top level."""
    names = dict(python_names("pattern_of", pattern_of))
    with contextlib.chdir(release):
        for thing in returned_objects():
            name = type(thing).__name__
            names |= {key: facts for key, facts in python_names(name, type(thing)) if key != f"{name}.__init__"}
            fields = getattr(thing, "__dict__", ())
            names |= {f"{name}.{field}": {} for field in fields if not field.startswith("_")}
    return names | dict(python_names("Pattern", package.Split))  # which took that class's place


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
            if parameter == "self":  # no program passes it by name, and a method in C cannot take it so
                continue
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
    (folder / CORPUS).write_text("".join(json.dumps({"body": f"{n} {TEXT}"}) + "\n" for n in range(24)), newline="\n")
    (folder / "lines.txt").write_bytes(TEXT.encode() * 4)
    chats = [[*CHAT[:1], {"role": "assistant", "content": f"hat {n}"}] for n in range(24)]
    (folder / CONVERSATIONS).write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats), newline="\n")
    for file, write in WRITERS.items():
        if not (folder / file).exists():
            write(folder / file)
    add_to(folder / "results.json", {file: results_of(folder / file) for file in WRITERS})
    add_to(folder / "interface.json", interface())
    add_to(folder / "returned.json", returned_interface(folder))
