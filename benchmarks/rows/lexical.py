"""The word, character and operator tokenizers, against the plain Python that one would write in their place."""

import json
import re
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from inputs import MB, a_round, in_batches, scratch, unread
from timing import Race

import bpe_nbdev
from bpe_nbdev import CharTokenizer, OpTokenizer, SimpleVocab, VocabConfig
from bpe_nbdev.lexical.words import tokenize_plainly
from rows import row

EQUATION = "12⊕∃⊬-7*(3+4)=19;"
text_row = partial(row, small=60, large=200_000, rounds=3)
table_row = partial(row, small=100, large=20_000, rounds=3, required=None)


@text_row("`tokenize`, {} characters of {}", "tokenize", each=["English", "other languages"], required=2)
def words(size: int, part: str) -> Race:
    bpe_nbdev.tokenize("é")  # compiles its patterns
    inputs = partial(a_round, size, 50_000, "english" if part == "English" else "multilingual")
    return Race(bpe_nbdev.tokenize, inputs, baselines={"a loop over the characters": tokenize_plainly})


@cache
def word_vocab(size: int = 8000) -> SimpleVocab:
    return SimpleVocab.build(unread(MB, 2), VocabConfig(max_vocab=size))


def plain_word_ids(table: dict[str, int], text: str) -> list[int]:
    return [table.get(word, 1) for word in bpe_nbdev.tokenize(text)]


@text_row("`SimpleVocab.build`, {} characters", "SimpleVocab.build", small=2000, required=None)
def build_words(size: int) -> Race:
    def counted(text: str) -> list[tuple[str, int]]:
        return Counter(bpe_nbdev.tokenize(text)).most_common(8000)

    inputs = partial(a_round, size, 50_000)
    return Race(lambda text: SimpleVocab.build([text]), inputs, baselines={"a `Counter`": counted}, summary=None)


@text_row("`SimpleVocab.encode`, {} characters", "SimpleVocab.encode", required=0.8)
def encode_words(size: int) -> Race:
    vocab, length = word_vocab(), size // 4
    table = dict(vocab.token_to_id)
    baselines = {"a dictionary": lambda text: (plain_word_ids(table, text) + [0] * length)[:length]}
    return Race(lambda text: vocab.encode(text, length), partial(a_round, size), baselines=baselines)


@row("`SimpleVocab.encode_batch`, {} texts", "SimpleVocab.encode_batch", small=8, large=1000, required=0.8)
def encode_word_batch(count: int) -> Race:
    vocab = word_vocab()
    table = dict(vocab.token_to_id)

    def padded(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        ids = np.array([(plain_word_ids(table, text) + [0] * 32)[:32] for text in texts])
        return ids, ids != 0

    def inputs() -> list[list[str]]:
        return in_batches(a_round(200), count)

    return Race(lambda texts: vocab.encode_batch(texts, 32), inputs, baselines={"a dictionary": padded})


def joining(tok: Any, table: dict[str, int], separator: str, inputs: Callable[[], list[list[int]]]) -> Race:
    tokens = {number: token for token, number in table.items()}
    return Race(tok.decode, inputs, baselines={"a dictionary": lambda ids: separator.join([tokens[n] for n in ids])})


@text_row("`SimpleVocab.decode`, {} characters", "SimpleVocab.decode", required=0.8)
def decode_words(size: int) -> Race:
    vocab = word_vocab()
    return joining(vocab, vocab.token_to_id, " ", lambda: list(map(vocab.as_protocol().encode, a_round(size))))


@cache
def characters() -> CharTokenizer:
    return CharTokenizer.build(unread(MB))


@text_row("`CharTokenizer.build`, {} characters", "CharTokenizer.build", small=2000, required=None)
def build_characters(size: int) -> Race:
    baselines = {"a `Counter`": lambda text: Counter(text).most_common()}
    return Race(lambda text: CharTokenizer.build([text]), partial(a_round, size), baselines=baselines, summary=None)


@text_row("`CharTokenizer.encode`, {} characters", "CharTokenizer.encode", required=0.8)
def encode_characters(size: int) -> Race:
    tok = characters()
    table, unknown = dict(tok.token_to_id), tok.unk_id
    baselines = {"a dictionary": lambda text: [table.get(character, unknown) for character in text]}
    return Race(tok.encode, partial(a_round, size), baselines=baselines)


@text_row("`CharTokenizer.decode`, {} characters", "CharTokenizer.decode", required=0.8)
def decode_characters(size: int) -> Race:
    tok = characters()
    return joining(tok, tok.token_to_id, "", lambda: list(map(tok.encode, a_round(size))))


def saving(table: dict[str, int], save_and_load: Callable[[Path], dict[str, int]]) -> Race:
    def as_json(folder: Path) -> dict[str, int]:
        (folder / "plain.json").write_text(json.dumps(table))
        return json.loads((folder / "plain.json").read_text())

    return Race(save_and_load, lambda: [scratch()], baselines={"`json`, unchecked and unsynced": as_json})


def table_file(kind: Any, size: int) -> Race:
    tokens = [kind.PAD, kind.UNK, kind.EOS, *(chr(0x4E00 + number) for number in range(size - 3))]
    table = {token: number for number, token in enumerate(tokens)}

    def save_and_load(folder: Path) -> dict[str, int]:
        made = kind(table).with_eos() if kind is SimpleVocab else kind(table)
        kind.from_dict(made.to_dict()).save(folder / "table.json")
        return kind.load(folder / "table.json").token_to_id

    return saving(table, save_and_load)


def calls_of_tables(name: str) -> str:
    return f"{name} {name}.to_dict {name}.from_dict {name}.save {name}.load"


@table_row("Make, copy, save and load a `SimpleVocab` of {}", calls_of_tables("SimpleVocab") + " SimpleVocab.with_eos")
def word_file(size: int) -> Race:
    return table_file(SimpleVocab, size)


@table_row("Make, copy, save and load a `CharTokenizer` of {}", calls_of_tables("CharTokenizer"))
def character_file(size: int) -> Race:
    return table_file(CharTokenizer, size)


@cache
def operators() -> OpTokenizer:
    return OpTokenizer.build([EQUATION])


def equations(size: int) -> list[str]:
    return [EQUATION * max(size // len(EQUATION), 1)] * max(20_000 // size, 1)


def against_a_pattern(size: int, ours: Callable[[str], Any]) -> Race:
    pattern = re.compile(r"[⊕∃⊬*+-]+|.")
    baselines = {"one regular expression": pattern.findall}
    return Race(ours, partial(equations, size), baselines=baselines, summary=None)


@text_row("`OpTokenizer.tokenize`, {} characters", "OpTokenizer.tokenize", required=None)
def tokenize_operators(size: int) -> Race:
    return against_a_pattern(size, operators().tokenize)


@text_row("`OpTokenizer.encode`, {} characters", "OpTokenizer.encode", required=None)
def encode_operators(size: int) -> Race:
    return against_a_pattern(size, operators().encode)


@text_row("`OpTokenizer.build`, {} characters", "OpTokenizer.build", small=2000, required=None)
def build_operators(size: int) -> Race:
    return against_a_pattern(size, lambda text: OpTokenizer.build([text]))


@text_row("`OpTokenizer.decode`, {} characters", "OpTokenizer.decode", required=0.8)
def decode_operators(size: int) -> Race:
    tok = operators()
    rows = list(map(tok.encode, equations(size)))
    return joining(tok, tok.get_vocab(), " ", lambda: rows)


@text_row(
    "`OpTokenizer`, ids to tokens and back, {} characters",
    "OpTokenizer.convert_ids_to_tokens OpTokenizer.convert_tokens_to_ids",
    required=0.8,
)
def convert_operators(size: int) -> Race:
    tok = operators()
    table, rows = tok.get_vocab(), list(map(tok.encode, equations(size)))
    tokens = {number: token for token, number in table.items()}
    return Race(
        lambda ids: tok.convert_tokens_to_ids(tok.convert_ids_to_tokens(ids)),
        lambda: rows,
        baselines={"two dictionaries": lambda ids: [table[token] for token in [tokens[number] for number in ids]]},
    )


@table_row(
    "Make, save and load an `OpTokenizer` with {} more tokens",
    "OpTokenizer OpTokenizer.get_vocab OpTokenizer.save_pretrained OpTokenizer.save_vocabulary "
    "OpTokenizer.from_pretrained",
)
def operator_file(size: int) -> Race:
    table = operators().get_vocab()
    table |= {f"token{number}": len(table) + number for number in range(size)}

    def save_and_load(folder: Path) -> dict[str, int]:
        OpTokenizer(table).save_pretrained(folder / "op")  # through `save_vocabulary`
        return OpTokenizer.from_pretrained(folder / "op").get_vocab()

    return saving(table, save_and_load)
