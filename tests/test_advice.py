"""Every option that a message names belongs to the call that gave the message, or to a call that the message names.

Each call and command meets each bad tokenizer and bad file. A scan of the sources then shows that no message that
names an option was left out. More bad inputs are in tests/advice, by subject: each file may have `CALLS`, `COMMANDS`,
and a function `make_files` that is run in the folder of the bad files.
"""

import ast
import contextlib
import functools
import inspect
import io
import re
import runpy
import tempfile
import warnings
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import pyarrow
import pyarrow.parquet
import pytest
from conftest import ROOT
from matplotlib.figure import Figure
from test_sentencepiece import trained

import bpe_nbdev
from bpe_nbdev import Corpus, OpTokenizer, PieceCounts, TokenDataset, Tokenizer, WikiDataset, write_shards
from bpe_nbdev.cli import app, for_the_shell, main
from bpe_nbdev.core.model import build_model

FLAGS = {name: {flag for one in command.params for flag in one.opts} for name, command in app.commands.items()}
KEYWORD, FLAG = re.compile(r"\b([a-z_]\w*)=(?!=)"), re.compile(r"(?<![\w-])--[a-z][a-z-]*")
PYTHON = re.compile(r"(?<![\w'/-])(?:[a-z_]+=|[A-Za-z_.]{4,}\()")


def public_calls():
    for name in bpe_nbdev.__all__:
        if callable(owner := getattr(bpe_nbdev, name)):
            yield name, owner
        for method, call in inspect.getmembers(owner, inspect.isroutine) if inspect.isclass(owner) else ():
            if not method.startswith("_") and str(getattr(call, "__module__", "")).startswith("bpe_nbdev"):
                yield f"{name}.{method}", call


PUBLIC = dict(public_calls())


def is_named(name, message):
    """A plain word, such as train or count, names a call only with its class or with a parenthesis."""
    last = name.rpartition(".")[2]
    spellings = [rf"{last}\(", *(rf"{word}\b" for word in (name, last) if not re.fullmatch("[a-z]+", word))]
    return any(re.search(rf"\b{spelling}", message) for spelling in spellings)


def false_keywords(message, calls):
    calls = [*calls, *(call for name, call in PUBLIC.items() if is_named(name, message))]
    return set(KEYWORD.findall(message)).difference(*(inspect.signature(call).parameters for call in calls))


def false_flags(message, command):
    commands = [command, *(name for name in FLAGS if re.search(rf"\b{name} --", message))]
    return set(FLAG.findall(message)).difference(["--help"], *(FLAGS[name] for name in commands))


def test_false_advice_is_told_from_true():
    assert false_keywords("give field= or bos=True", [Tokenizer.encode]) == {"field"}
    assert false_keywords("give Corpus(..., field=), or eos_token= in with_special_tokens", []) == set()
    assert false_keywords("train with split=, or encode with bos=True", []) == {"split", "bos"}
    assert false_flags("give --raw or --json", "inspect") == {"--raw"}
    assert false_flags("give --json, or run edit --special", "inspect") == set()


# The bad inputs

SUBJECTS = {path.stem: runpy.run_path(str(path)) for path in sorted((ROOT / "tests" / "advice").glob("*.py"))}
END = "<|endoftext|>"
CHAT = [{"role": "user", "content": "a-b"}, {"role": "assistant", "content": "b"}]
PLAIN = Tokenizer.from_merges([(97, 98), (256, 97)], split="gpt2")
GOOD = PLAIN.with_special_tokens([END]).with_chat_template("chatml")
FEW_BYTES = replace(build_model([bytes([byte]) for byte in b"ab \n"] + [b"ab"], [(0, 1, 4)]), split=("gpt2",))
TOKENIZERS = {
    "good.bpe": GOOD,
    "no_special_tokens.bpe": PLAIN,
    "few_bytes.bpe": Tokenizer(FEW_BYTES).with_special_tokens([END]).with_chat_template("chatml"),
    "wide.bpe": PLAIN.with_special_tokens({END: 65_600}),
    "no_turns.bpe": GOOD.with_chat_template("{{ messages | length }}"),
    "crossing.bpe": Tokenizer.from_merges([(10, 32)], split="cl100k"),
}
FILES = {
    "good.txt": "a-b ab aab\n" * 3,
    "chat.jsonl": '{"messages": [{"role": "user", "content": "a-b"}, {"role": "assistant", "content": "b"}]}',
    "no_answer.jsonl": '{"messages": [{"role": "user", "content": "a"}]}',
    "special.txt": f"a{END}b",
    "special.jsonl": f'"a{END}b"',
    "cp1252.txt": b"caf\xe9",
    "utf8.txt": "café",
    "binary.txt": "a\0b",
    "records.part": '{"text": "a"}',
    "broken.jsonl": '{"text": "a"',
    "other_field.jsonl": '{"body": "a", "messages": 1}',
    "two_fields.jsonl": '{"TEXT": "a", "Text": "b"}',
    "list.jsonl": '{"text": ["a"]}',
    "number.jsonl": "1",
    "surrogate.jsonl": r'{"text": "\ud83d"}',
    "no_header.csv": "1,a\n",
    "empty_cell.csv": "id,text\n1,\n",
    "appended.csv": "text\na\ntext\n",
    "quotes.tsv": 'id\ttext\n1\t"a\n2\tb"\n',
    "open_quote.tsv": 'id\ttext\n1\t"a\n',
}
COLUMNS = {"numbers.parquet": [1], "bytes.parquet": [b"\xff"]}
CORPORA = [*FILES, *COLUMNS, "empty_folder", "empty.zip", "splits.zip"]
PAIRS = [(name, file) for name in TOKENIZERS for file in ("good.txt", "chat.jsonl")]
PAIRS += [("good.bpe", file) for file in CORPORA]


@pytest.fixture(scope="module", autouse=True)
def bad_inputs(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("advice")):
        for name, data in FILES.items():
            Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
        for name, column in COLUMNS.items():
            pyarrow.parquet.write_table(pyarrow.table({"text": column}), name)
        for name, tok in TOKENIZERS.items():
            tok.save(name)
        Path("empty_folder").mkdir()
        zipfile.ZipFile("empty.zip", "w").close()
        with zipfile.ZipFile("splits.zip", "w") as archive:
            archive.writestr("test.jsonl", '{"text": "a"}')
            archive.writestr("train.jsonl", '{"text": "a"}')
        Tokenizer.load(trained(Path())).with_renamed_tokens({"<unk>": "<other>"}).save("no_unknown.bpe")
        PLAIN.export("ranks.tiktoken", "tiktoken")
        write_shards(GOOD, ["ab ab ab"], "shards", eos=False)
        write_shards(GOOD, [CHAT], "chats", learn="all")
        for subject in SUBJECTS.values():
            subject.get("make_files", lambda: None)()
        yield


def new_folder():
    return tempfile.mkdtemp(dir=".")


# The calls. Each is a function of a tokenizer and a corpus, and returns a call that is ready to be made.

TEXT_METHODS = ["encode", "encode_array", "count", "spans", "span_array", "show", "explain", "heal"]
CALLS = {name: lambda tok, _, name=name: partial(getattr(tok, name), "a-b") for name in TEXT_METHODS} | {
    "encode with bos": lambda tok, _: partial(tok.encode, "a", bos=True),
    "encode_batch": lambda tok, _: partial(tok.encode_batch, ["a-b"], eos=True),
    "chunks": lambda tok, _: partial(tok.chunks, "a-b", 5),
    "clip": lambda tok, _: partial(tok.clip, "a-b", 5),
    "encode_chat": lambda tok, _: partial(tok.encode_chat, CHAT),
    "new_token_spellings": lambda tok, _: partial(tok.with_tokens(["a-b"]).new_token_spellings, tok),
    "export as gguf": lambda tok, _: partial(tok.export, f"{new_folder()}/a", "gguf"),
    "train": lambda _, corpus: partial(Tokenizer.train, corpus, 257),
    "extend": lambda tok, corpus: partial(tok.extend, corpus, tok.vocab_size + 1),
    "prune": lambda tok, corpus: partial(tok.prune, corpus, tok.vocab_size - 1),
    "from_corpus": lambda _, corpus: partial(PieceCounts.from_corpus, corpus),
    "mix": lambda _, corpus: partial(PieceCounts.mix, [corpus], [1]),
    "evaluate": lambda tok, corpus: partial(bpe_nbdev.evaluate, tok, corpus),
    "compare": lambda tok, corpus: partial(bpe_nbdev.compare, {"a": tok}, {"b": corpus}),
    "plot_compression": lambda tok, corpus: partial(
        bpe_nbdev.plot_compression, tok, {"b": corpus}, [tok.vocab_size], ax=Figure().subplots()
    ),
    "crosscheck": lambda tok, corpus: partial(bpe_nbdev.crosscheck, tok, corpus, ["tiktoken"]),
    "write_shards": lambda tok, corpus: partial(write_shards, tok, corpus, new_folder(), validation_fraction=0.01),
    "write_shards of chats": lambda tok, corpus: partial(write_shards, tok, corpus, new_folder(), learn="last"),
    "WikiDataset": lambda tok, corpus: partial(WikiDataset(corpus, 2, tokenizer=tok).tokens_ds),
    "stat": lambda tok, corpus: partial(WikiDataset(corpus, 2, tokenizer=tok).stat),
    "Corpus": lambda _, corpus: partial(Corpus, corpus),
}

OPERATORS = OpTokenizer.build(["1+2"], strict=True)
OTHER_CALLS = [
    partial(Corpus, "good.txt", field="body"),
    partial(Corpus, "chat.jsonl", separator="--"),
    partial(Corpus, "bytes.parquet", encoding="gbk"),
    partial(Corpus, "good.txt", skip_lines=1),
    partial(Corpus, "good.txt", column_names=["text"]),
    partial(Corpus, "good.txt", documents="line", separator="a"),
    partial(Corpus, "good.txt", separator=""),
    partial(Corpus, "good.txt", separator=b"\xff"),
    partial(Corpus, "good.txt", raw=True, encoding="gbk"),
    partial(Corpus, "good.txt", encoding="unheard-of"),
    partial(Corpus, "good.txt", glob="/"),
    partial(Corpus, "utf8.txt", encoding="cp1252"),
    partial(Corpus, "cp1252.txt", errors="replace"),
    partial(Corpus, "list.jsonl", field="text.first"),
    partial(Corpus, "empty_folder", glob="*.txt"),
    partial(Corpus, "good.txt", dataset_split="test"),
    *(
        partial(call, "a" * 999 + " b c d e", *arguments, max_memory=limit)
        for limit in ("much", 1, 400)
        for call, *arguments in [
            (Tokenizer.train, 257),
            (Tokenizer.from_merges([]).extend, 257),
            (PLAIN.prune, 257),
            (PieceCounts.from_corpus,),
        ]
    ),
    partial(PieceCounts({b"a": 1, b"b" * 99: 1}).within, 400),
    partial(PLAIN.extend, "ab ab", 259, scripts=["Elvish"]),
    partial(PLAIN.extend, "ab ab", 259, scripts=["Han"]),
    partial(Tokenizer.load, "ranks.tiktoken"),
    partial(WikiDataset("good.txt", tokenizer="ranks.tiktoken").tokens_ds),
    partial(PLAIN.export, "good.txt", "bpe"),
    partial(PLAIN.encode_batch(["a b"]).padded, length=1),
    partial(bpe_nbdev.encode, "a", 256, [], bos=True),
    partial(bpe_nbdev.end_of_text_id, PLAIN),
    partial(bpe_nbdev.pack, [[1, 2, 3]], 2),
    partial(write_shards, TOKENIZERS["wide.bpe"], "a", "narrow", dtype="uint16"),
    partial(TokenDataset, "shards", 2, rows="packed"),
    partial(TokenDataset, "chats", 2, rows="packed"),
    partial(TokenDataset, "chats", 2),
    partial(OPERATORS.encode, "§"),
    partial(OPERATORS.tokenize, "§"),
    partial(write_shards, OPERATORS, "§", "operators"),
    partial(bpe_nbdev.evaluate, OPERATORS, "§"),
]

COMMANDS = [
    "train {corpus} --vocab-size 257 -o out.bpe",
    "encode {tok} {corpus} --bos",
    "encode {tok} {corpus} --field text",
    "decode {tok} {corpus}",
    "export {tok} --format gguf -o {out}/a",
    "check {tok} {corpus} --engine tiktoken",
    "inspect {tok}",
    "extend {tok} {corpus} --vocab-size {more} -o out.bpe --json",
    "prune {tok} {corpus} --vocab-size {fewer} -o out.bpe",
    "truncate {tok} --vocab-size {fewer} -o out.bpe",
    "compare {tok} {corpus}",
    "show {tok} a-b",
    "show {tok} a-b --explain",
    "edit {tok} --chat-template {corpus} -o out.bpe",
    "audit {tok} {corpus}",
    "lookup {tok} a-b",
    "same {tok} {corpus}",
    "count {corpus} -o out.counts",
    "shard {tok} {corpus} -o {out} --validation-fraction 0.01",
    "shard {tok} {corpus} -o {out} --learn last",
    "chunks {tok} {corpus} --max-tokens 5",
    "tokens {tok} {corpus}",
    "chat {tok} {corpus}",
    "peek shards --tokenizer {tok}",
    "mix shards chats --sequence-length 2",
]
OTHER_COMMANDS = [
    "train good.txt --vocab-size 257 -o out.bpe --split none --max-memory 1",
    "count good.txt -o out.counts --max-memory 400",
    "count good.txt -o out.counts --scheduler=",
    "encode good.bpe good.txt --file-format csv",
    "encode good.bpe good.txt --errors skip",
    "export no_unknown.bpe --format sentencepiece -o out.model",
    "export good.bpe --format bpe -o good.txt",
    "check good.bpe good.txt --engine c --engine hf --exported a",
    "extend good.bpe good.txt --vocab-size 300 -o out.bpe --script Han",
    "edit good.bpe --rename a -o out.bpe",
    "chunks good.bpe good.txt --max-tokens 5 --raw",
    "peek shards --start 99",
    "inspect ranks.tiktoken",
    "inspect",
]


def owner_of(call):
    return type(getattr(call, "__self__", None))


def test_the_tables_have_every_command_and_every_call_that_takes_a_corpus():
    assert {command.split()[0] for command in COMMANDS} == set(FLAGS)
    calls = [make(GOOD, Path("good.txt")).func for make in CALLS.values()]
    tried = {getattr(call, "__func__", call) for call in calls} | set(map(owner_of, calls))
    for name, call in PUBLIC.items():
        if {"corpus", "corpora", "drop_missing"} & set(inspect.signature(call).parameters):
            assert getattr(call, "__func__", call) in tried, name


# What they say


def said_by_call(call):
    """The warnings and the error of a call, each with the options in it that are false."""
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            result, messages = call(), []
            if isinstance(result, Corpus):
                list(result)
        except (ValueError, TypeError, OSError) as error:
            messages = [" ".join([str(error), *getattr(error, "__notes__", ())])]
    owner = owner_of(call.func)
    calls = [call.func, *[owner] * (owner in PUBLIC.values())]  # an object's options are given when it is made
    return {text: false_keywords(text, calls) for text in messages + [str(one.message) for one in warned]}


def said_by_command(line):
    """The lines that a command writes to stderr, each with the flags in it that are false and any Python.

    They come with the library's messages, from which they were translated.
    """
    with (
        mock.patch("bpe_nbdev.cli.for_the_shell", wraps=for_the_shell) as translation,
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")),
        contextlib.redirect_stderr(io.StringIO()) as errors,
        warnings.catch_warnings(action="always"),
    ):
        main(line.split())
    lines = errors.getvalue().splitlines()
    said = {text: false_flags(text, line.split()[0]) | set(PYTHON.findall(text)) for text in lines}
    return {call.args[0]: set() for call in translation.call_args_list} | said


def filled_in(command):
    for name, file in PAIRS:
        size = TOKENIZERS[name].vocab_size
        yield command.format(tok=name, corpus=file, more=size + 1, fewer=size - 1, out="{out}")


def said_without_memory():
    with mock.patch.object(Tokenizer, "__init__", side_effect=MemoryError):
        return [said_by_command(line) for line in ("inspect good.bpe", "train good.txt --vocab-size 257 -o out.bpe")]


@functools.cache
def said_in(case):
    if case in CALLS:
        found = [said_by_call(CALLS[case](TOKENIZERS[name], Path(file))) for name, file in PAIRS]
    elif case in COMMANDS:
        found = [said_by_command(line.format(out=new_folder())) for line in dict.fromkeys(filled_in(case))]
    elif case == "no memory":
        found = said_without_memory()
    elif case in SUBJECTS:
        calls, commands = (SUBJECTS[case].get(name, ()) for name in ("CALLS", "COMMANDS"))
        found = [*map(said_by_call, calls), *map(said_by_command, commands)]
    else:
        found = [*map(said_by_call, OTHER_CALLS), *map(said_by_command, OTHER_COMMANDS)]
    return [pair for messages in found for pair in messages.items()]


CASES = [*CALLS, *COMMANDS, *SUBJECTS, "no memory", "others"]


@pytest.mark.parametrize("case", CASES)
def test_the_options_that_a_message_names_are_those_of_its_call(case):
    assert {message: false for message, false in said_in(case) if false} == {}


# The messages in the sources

NO_ADVICE = re.compile(
    r"""\A-[\w/=-]+\Z  # a flag by itself, for a parser or for another program
    | \b(style|width|d|x)=" | \\\\ | \(\?<  # HTML, or a pattern
    | \Abpe-nbdev\ export\ --format\Z  # a translation for the shell
    | \A\w+=\S*\Z | \Asplit\ .*\ normalize=  # how a file was made
    """,
    re.VERBOSE,
)
OUT_OF_REACH = {"Megatron holds documents": write_shards}  # which takes 2**31 tokens


def strings_in(node):
    """The strings under a node, with NUL for each field, but no docstring and no help."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "\0" for part in node.values)
    elif isinstance(node, ast.Constant):
        yield from [node.value] * isinstance(node.value, str)
    elif not is_documentation(node):
        for child in ast.iter_child_nodes(node):
            yield from strings_in(child)


def is_documentation(node):
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    return isinstance(node, ast.keyword) and node.arg == "help"


def advice_in_sources():
    package = ROOT / "bpe_nbdev"
    texts = [text for path in package.rglob("*.py") for text in strings_in(ast.parse(path.read_bytes()))]
    for path in package.glob("csrc/binding*.c"):
        source = path.read_text("utf-8").replace('\\"', "\0")
        texts += [re.sub(r"%\w+", "\0", text) for text in re.findall(r'"([^"\n]*)"', source)]
    return {text for text in texts if (KEYWORD.search(text) or FLAG.search(text)) and not NO_ADVICE.search(text)}


def test_every_message_that_names_an_option_is_reached():
    heard = "\n".join({message for case in CASES for message, _ in said_in(case)})
    advice = advice_in_sources()
    unheard = {text for text in advice if not re.search(".*".join(map(re.escape, text.strip("\0").split("\0"))), heard)}
    for start, call in OUT_OF_REACH.items():
        (text,) = (text for text in unheard if text.startswith(start))
        assert false_keywords(text, [call]) == set()
        unheard.remove(text)
    assert len(advice) > 50 and not unheard, "\n".join(map(repr, sorted(unheard)))
