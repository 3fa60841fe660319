"""Reading and counting a corpus, and looking at a tokenizer."""

import hashlib
import json
import pickle
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from inputs import END, MB, a_round, documents, records_file, scratch, text_file, tokenizer
from peers import warmed
from timing import Race

import bpe_nbdev
from bpe_nbdev import Corpus, PieceCounts, Tokenizer
from rows import row
from rows.training import GPT2_PATTERN

corpus_row = partial(row, small=20_000, large=20 * MB, rounds=3)
counts_row = partial(row, small=20_000, large=5 * MB, rounds=3)


@corpus_row("Read the documents of a text file, {} bytes", "Corpus")
def read_text(size: int) -> Race:
    path = text_file(size)
    return Race(
        lambda path: list(Corpus(path, separator=END)),
        lambda: [path],
        baselines={"`read_text` and `split`": lambda path: path.read_text("utf-8").split(END)},
    )


@corpus_row("Read the documents of JSON Lines, {} bytes", "Corpus")
def read_records(size: int) -> Race:
    path = records_file(documents(text_file(size)))
    return Race(
        lambda path: list(Corpus(path)),
        lambda: [path],
        baselines={"`json.loads`": lambda path: [json.loads(line)["text"] for line in path.read_bytes().splitlines()]},
    )


def against_reading(size: int, ours: Callable[[Corpus], Any]) -> Race:
    path = text_file(size)
    return Race(
        lambda path: ours(Corpus(path, separator=END)),
        lambda: [path],
        baselines={"reading and hashing the file": lambda path: hashlib.sha256(path.read_bytes())},
        summary=None,
    )


@corpus_row("`Corpus.blocks`, {} bytes", "Corpus.blocks", required=None)
def blocks(size: int) -> Race:
    return against_reading(size, lambda corpus: list(corpus.blocks()))


@corpus_row("`Corpus.bundles`, {} bytes", "Corpus.bundles", required=None)
def bundles(size: int) -> Race:
    return against_reading(size, lambda corpus: list(corpus.bundles()))


@corpus_row("`Corpus.parts` of 1 MB, {} bytes", "Corpus.parts", required=None)
def parts(size: int) -> Race:
    return against_reading(size, lambda corpus: corpus.parts(MB))


@corpus_row("`Corpus.fingerprint`, {} bytes", "Corpus.fingerprint", required=None)
def fingerprint(size: int) -> Race:
    return against_reading(size, Corpus.fingerprint)


def texts_and_counts(size: int) -> tuple[list[str], PieceCounts, dict[bytes, int]]:
    texts = documents(text_file(size))
    counts = PieceCounts.from_corpus(texts, "gpt2")
    return texts, counts, dict(counts.items())


@counts_row("`PieceCounts.from_corpus`, {} bytes", "PieceCounts.from_corpus")
def count_pieces(size: int) -> Race:
    import regex

    texts, pattern = documents(text_file(size)), regex.compile(GPT2_PATTERN)

    def counted(texts: list[str]) -> Counter[bytes]:
        return Counter(piece.encode() for text in texts for piece in pattern.findall(text))

    return Race(
        lambda texts: PieceCounts.from_corpus(texts, "gpt2"),
        lambda: [texts],
        baselines={"`regex` and `Counter`": counted},
        summary=lambda counts: dict(counts.items()),
    )


@counts_row("`PieceCounts.mix` of two, {} bytes each", "PieceCounts.mix")
def mix_counts(size: int) -> Race:
    _, counts, table = texts_and_counts(size)
    return Race(
        lambda _: PieceCounts.mix([counts, counts], [1, 1], "gpt2"),
        lambda: [None],
        baselines={"adding two `Counter`s": lambda _: Counter(table) + Counter(table)},
        summary=lambda mixed: {piece for piece, _ in mixed.items()},
    )


@counts_row("`PieceCounts` from a dictionary and its `items`, {} bytes", "PieceCounts PieceCounts.items", required=None)
def counts_items(size: int) -> Race:
    *_, table = texts_and_counts(size)
    return Race(
        lambda table: list(PieceCounts(table, split="gpt2").items()),
        lambda: [table],
        baselines={"the same with a `Counter`": lambda table: list(Counter(table).items())},
    )


@counts_row("Save and load `PieceCounts`, {} bytes", "PieceCounts.save PieceCounts.load", required=None)
def counts_file(size: int) -> Race:
    _, counts, table = texts_and_counts(size)

    def ours(path: Path) -> PieceCounts:
        counts.save(path)
        return PieceCounts.load(path)

    def pickled(path: Path) -> dict[bytes, int]:
        path.with_suffix(".pickle").write_bytes(pickle.dumps(table))
        return pickle.loads(path.with_suffix(".pickle").read_bytes())

    return Race(
        ours,
        lambda: [scratch() / "saved.counts"],
        baselines={"`pickle`, unsynced": pickled},
        summary=lambda loaded: dict(loaded.items()),
    )


@counts_row("`PieceCounts.within` 2 MB, {} bytes", "PieceCounts.within")
def counts_within(size: int) -> Race:
    warnings.filterwarnings("ignore", ".*max_memory")
    _, counts, table = texts_and_counts(size)
    baselines = {"`Counter.most_common`": lambda _: Counter(table).most_common()}
    return Race(lambda _: counts.within("2MB"), lambda: [None], baselines=baselines, summary=None)


def against_encoding(size: int, ours: Callable[[Tokenizer, list[str]], Any], summary: Any = None) -> Race:
    texts = documents(text_file(size))
    return Race(
        ours,
        lambda: [texts],
        baselines={"`encode_batch`": lambda tok, texts: len(tok.encode_batch(texts).ids)},
        setup=lambda _: tokenizer("gpt2"),
        summary=summary,
    )


@counts_row("`evaluate`, {} bytes", "evaluate", required=None)
def evaluate(size: int) -> Race:
    return against_encoding(size, lambda tok, texts: bpe_nbdev.evaluate(tok, texts).tokens, int)


@counts_row("`compare`, {} bytes", "compare", required=None)
def compare(size: int) -> Race:
    return against_encoding(size, lambda tok, texts: bpe_nbdev.compare({"a": tok}, {"b": texts})["a"]["b"].tokens, int)


@counts_row("`plot_compression` at four sizes, {} bytes", "plot_compression", required=None)
def plot_compression(size: int) -> Race:
    from matplotlib.figure import Figure

    def plot(tok: Tokenizer, texts: list[str]) -> Any:
        return bpe_nbdev.plot_compression(tok, {"b": texts}, sizes=[1000, 4000, 16_000, 50_000], ax=Figure().subplots())

    return against_encoding(size, plot)


@counts_row("`crosscheck` with tiktoken, {} bytes", "crosscheck", large=MB, required=None)
def crosscheck(size: int) -> Race:
    return against_encoding(size, lambda tok, texts: bpe_nbdev.crosscheck(tok, texts, ["tiktoken"]))


def against_decoding_each(size: int, ours: Callable[[Tokenizer, str], Any]) -> Race:
    tok = warmed("ours", "gpt2")
    return Race(
        lambda text: str(ours(tok, text)),
        partial(a_round, size, 3 * min(size, 200)),
        baselines={"decoding each token": lambda text: [tok.decode([number]) for number in tok.encode(text)]},
        summary=None,
    )


@row("`show`, {} characters", "Tokenizer.show", small=60, large=10_000, required=None)
def show(size: int) -> Race:
    return against_decoding_each(size, Tokenizer.show)


@row("`explain`, {} characters", "Tokenizer.explain", small=20, large=120, required=None, rounds=3)  # at most 500 bytes
def explain(size: int) -> Race:
    return against_decoding_each(size, Tokenizer.explain)
