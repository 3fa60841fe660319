"""Conversations, spans, chunks, and the rows that a model is trained on."""

import importlib
import json
import random
from collections.abc import Iterator
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from inputs import (
    END,
    MB,
    VOCABULARIES,
    a_round,
    conversation,
    in_batches,
    model_folder,
    one_text,
    scratch,
    text_file,
    tokenizer,
    unread,
    written,
)
from peers import warmed
from timing import Race, plain

import bpe_nbdev
from bpe_nbdev import Corpus, TokenDataset, Tokenizer, WikiDataset, without_speed_up, write_shards
from rows import row

BUDGET, LENGTH = 512, 1024
preparing_row = partial(row, environment="interop")


@cache
def chat_models() -> tuple[Tokenizer, Any]:
    """SmolLM2's tokenizer under Qwen 3's template: ours, and transformers' own."""
    importlib.import_module("transformers").logging.set_verbosity_error()
    template = (VOCABULARIES / "qwen3.jinja").read_text("utf-8")
    tok = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").with_chat_template(template)
    return tok, without_speed_up(tok.to_transformers())


def conversations(turns: int, messages: int) -> list[list[dict[str, str]]]:
    return in_batches(conversation(max(messages, turns)), turns)


@preparing_row("`encode_chat`, {} messages", "Tokenizer.encode_chat", small=4, large=400, required=2)
def encode_chat(turns: int) -> Race:
    tok, theirs = chat_models()
    return Race(
        lambda chat: tok.encode_chat(chat, drop_missing=True).ids,
        partial(conversations, turns, 800),
        peers={"transformers": lambda chat: theirs.apply_chat_template(chat)["input_ids"]},
    )


@preparing_row("`extend_chat`, after {} messages", "Tokenizer.extend_chat", small=2, large=400)
def extend_chat(turns: int) -> Race:
    tok, theirs = chat_models()

    def turn(chat: list[dict[str, str]]) -> tuple[Any, ...]:
        *earlier, answer, question = chat[:-1]
        prompt = tok.encode_chat(earlier, add_generation_prompt=True, drop_missing=True)
        return prompt, tok.encode(answer["content"], eos=True, drop_missing=True), [question], chat[:-1]

    def whole_again(given: tuple[Any, ...]) -> list[int]:
        return theirs.apply_chat_template(given[3], add_generation_prompt=True)["input_ids"]

    return Race(
        lambda given: tok.extend_chat(*given[:3]).ids,
        lambda: [turn(chat) for chat in conversations(turns + 2, 400)],
        peers={"transformers": whole_again},
        summary=lambda ids: tok.decode(ids),
    )


@preparing_row("Write {} conversations of 4 messages to shards", large=3000, rounds=3, one_core=True)
def shard_chats(count: int) -> Race:
    tok, theirs = chat_models()

    def chats_file() -> list[Path]:
        lines = (json.dumps({"messages": chat}) + "\n" for chat in conversations(4, 4 * count))
        return [written("".join(lines), "chats.jsonl")]

    def with_transformers(path: Path) -> int:
        """It makes no mask, and writes nothing."""
        chats = [json.loads(line)["messages"] for line in path.read_bytes().splitlines()]
        return sum(len(theirs.apply_chat_template(chat)["input_ids"]) for chat in chats)

    return Race(
        lambda path: write_shards(tok, path, scratch(), learn="assistant", drop_missing=True, progress=False)["tokens"],
        chats_file,
        peers={"transformers": with_transformers},
    )


def spans_race(size: int, ours: Any, finish: Any) -> Race:
    import tokenizers

    theirs = tokenizers.Tokenizer.from_file(str(model_folder("gpt2") / "tokenizer.json"))
    theirs.post_processor = tokenizers.processors.ByteLevel(trim_offsets=False)
    peers = {"tokenizers": lambda text: finish(theirs.encode(text).offsets)}
    return Race(lambda text: ours(text, "char"), partial(a_round, size, 50_000), peers)


@preparing_row("`spans`, {} characters", "Tokenizer.spans", small=200, large=200_000)
def spans(size: int) -> Race:
    return spans_race(size, warmed("ours", "gpt2").spans, list)


@preparing_row("`span_array`, {} characters", "Tokenizer.span_array", small=200, large=200_000)
def span_array(size: int) -> Race:
    return spans_race(size, warmed("ours", "gpt2").span_array, np.array)


@preparing_row("`chunks` of 512 tokens, {} characters", "Tokenizer.chunks", small=5000, large=MB, required=3, rounds=3)
def chunks(size: int) -> Race:
    import chonkie
    import semantic_text_splitter
    import semchunk

    tok = warmed("ours", "gpt2")
    encoding = without_speed_up(tok.to_tiktoken())
    splitter = semantic_text_splitter.TextSplitter.from_tiktoken_model("gpt2", BUDGET)
    recursive = chonkie.RecursiveChunker(encoding, BUDGET)
    peers = {
        "semantic-text-splitter": splitter.chunks,
        "semchunk": semchunk.chunkerify(encoding, BUDGET, memoize=False),
        "chonkie": lambda text: [chunk.text for chunk in recursive(text)],
    }
    return Race(
        lambda text: [chunk.text for chunk in tok.chunks(text, BUDGET)],
        partial(a_round, size, name="english"),
        peers,
        summary=lambda texts: max(map(tok.count, texts)),
        agree=lambda ours, theirs: max(ours, theirs) <= BUDGET,
        optional=peers,
    )


@preparing_row("`pack` {} examples, and read the rows", "pack", small=100, large=20_000, required=2, aim=5, rounds=3)
def pack(count: int) -> Race:
    import datasets
    import trl

    datasets.disable_progress_bars()
    rng = random.Random(0)
    examples = [[1] * rng.randint(20, 900) for _ in range(count)]
    data = datasets.Dataset.from_dict({"input_ids": examples})
    return Race(
        lambda _: [found["input_ids"] for found in bpe_nbdev.pack(examples, 2048, pad_id=0)],
        lambda: [None],
        peers={"TRL": lambda _: [found["input_ids"] for found in trl.pack_dataset(data, 2048).with_format("numpy")]},
        summary=len,
        agree=lambda ours, theirs: ours <= theirs,
    )


def shards_of(size: int) -> Path:
    out = scratch()
    write_shards(warmed("ours", "gpt2"), Corpus(text_file(size), separator=END), out, progress=False)
    return out


def mapped(folder: Path, length: int) -> np.ndarray:
    """The windows, as nanoGPT reads them."""
    ids = np.memmap(folder / "train_000000.bin", np.uint16, "r")
    return ids[: len(ids) - len(ids) % (length + 1)].reshape(-1, length + 1)


def pair(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return windows[..., :-1].astype(np.int64), windows[..., 1:].astype(np.int64)


@preparing_row("Open a `TokenDataset` of {} bytes of text", "TokenDataset", small=100_000, large=20 * MB, required=None)
def open_dataset(size: int) -> Race:
    folder = shards_of(size)
    return Race(
        lambda folder: len(TokenDataset(folder, LENGTH)),
        lambda: [folder] * 20,
        baselines={"`np.memmap`": lambda folder: len(mapped(folder, LENGTH))},
    )


@preparing_row("One row of {} ids from a `TokenDataset`", "TokenDataset", small=128, large=8192)
def dataset_row(length: int) -> Race:
    folder = shards_of(5 * MB)
    data, windows = TokenDataset(folder, length), mapped(folder, length)
    return Race(
        data.__getitem__,
        lambda: random.choices(range(len(data)), k=200),
        baselines={"a slice of `np.memmap`": lambda number: pair(windows[number])},
    )


@preparing_row('One row of 1,024 ids from a `TokenDataset`, `rows="{}"`', small=["windows", "packed"], required=None)
def dataset_rows(kind: str) -> Race:
    folder = shards_of(5 * MB)
    data, windows = TokenDataset(folder, LENGTH, rows=kind, too_long="split"), mapped(folder, LENGTH)
    return Race(
        data.__getitem__,
        lambda: random.choices(range(min(len(data), len(windows))), k=200),
        baselines={"a slice of `np.memmap`": lambda number: pair(windows[number])},
        summary=None,
    )


@preparing_row("`TokenDataset.take`, {} rows of 1,024 ids", "TokenDataset.take", small=8, large=512)
def take(count: int) -> Race:
    folder = shards_of(5 * MB)
    data, windows = TokenDataset(folder, LENGTH), mapped(folder, LENGTH)
    return Race(
        data.take,
        lambda: in_batches(random.choices(range(len(data)), k=512), count),
        baselines={"indexing `np.memmap`": lambda numbers: pair(windows[numbers])},
    )


def shuffled_batches(windows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    order = np.random.default_rng(0).permutation(len(windows))
    return (pair(windows[order[start : start + 8]]) for start in range(0, len(order) - 7, 8))


def batch_count(batches: Iterator[Any]) -> int:
    return sum(1 for _ in batches)


@preparing_row(
    "An epoch of shuffled batches, of {} bytes of text", "TokenDataset.batches", small=100_000, large=10 * MB
)
def epoch(size: int) -> Race:
    folder = shards_of(size)
    data, windows = TokenDataset(folder, LENGTH), mapped(folder, LENGTH)
    return Race(
        lambda _: batch_count(data.batches(8, seed=0)),
        lambda: [None],
        baselines={"a permutation of `np.memmap`": lambda _: batch_count(shuffled_batches(windows))},
    )


@preparing_row(
    "An epoch of a mixture of two, of {} bytes each", "TokenDataset.mix", small=100_000, large=5 * MB, required=None
)
def mixture(size: int) -> Race:
    data = TokenDataset(shards_of(size), LENGTH)
    return Race(
        lambda _: batch_count(TokenDataset.mix([data, data], [1, 1]).batches(8, seed=0)),
        lambda: [None],
        baselines={"an epoch of each": lambda _: [batch_count(data.batches(8, seed=seed)) for seed in (0, 1)]},
        summary=None,
    )


def tiny_model(width: int) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=width, n_layer=1, n_head=1))


@preparing_row("Collate {} packed rows of 1,024 ids", "TokenDataset.collator", small=8, large=256)
def collate(count: int) -> Race:
    import transformers

    data = TokenDataset(shards_of(2 * MB), LENGTH, rows="packed", too_long="split")
    rows = [data[number] for number in islice(cycle(range(len(data))), 256)]
    as_dicts = [{str(key): value for key, value in found.items()} for found in rows]
    collator = data.collator(tiny_model(8))
    return Race(
        lambda numbers: collator([rows[number] for number in numbers]),
        lambda: in_batches(list(range(256)), count),
        peers={"transformers": lambda numbers: transformers.default_data_collator([as_dicts[n] for n in numbers])},
        summary=lambda batch: plain(batch["input_ids"]),
    )


@preparing_row("`resize_embeddings` of width {}, for 1,000 new ids", "resize_embeddings", small=8, large=128, rounds=3)
def resize(width: int) -> Race:
    old = tokenizer("gpt2")
    new = old.extend(unread(MB, name="multilingual"), old.vocab_size + 1000)

    def ours(model: Any, _: None) -> Any:
        bpe_nbdev.resize_embeddings(model, old, new)
        return model.get_input_embeddings()

    return Race(
        ours,
        lambda: [None],
        peers={"transformers": lambda model, _: model.resize_token_embeddings(new.vocab_size)},
        setup=lambda _: tiny_model(width),
        summary=lambda embeddings: tuple(embeddings.weight.shape),
    )


wiki_row = partial(preparing_row, small=20_000, large=5 * MB, rounds=3)


def wiki_race(size: int, ours: Any, from_lines: Any, baseline: str) -> Race:
    tok, path = warmed("ours", "gpt2"), written(one_text(size))

    def lines() -> list[str]:
        return [line for line in path.read_bytes().decode().split("\n") if line.strip()]

    return Race(
        lambda _: ours(WikiDataset(path.parent, tokenizer=tok)),
        lambda: [None],
        baselines={baseline: lambda _: from_lines(tok, lines())},
        summary=None,
    )


@wiki_row("All batches of a `WikiDataset`, {} bytes", "WikiDataset WikiDataset.tokens_ds", required=None)
def wiki_batches(size: int) -> Race:
    return wiki_race(size, lambda wiki: list(wiki.tokens_ds()), Tokenizer.encode_batch, "`encode_batch` of its lines")


@wiki_row("`WikiDataset.stat`, {} bytes", "WikiDataset.stat", required=None)
def wiki_stat(size: int) -> Race:
    return wiki_race(size, WikiDataset.stat, Tokenizer.encode_batch, "`encode_batch` of its lines")


@wiki_row("`WikiDataset.doc_ds`, {} bytes", "WikiDataset.doc_ds", required=None)
def wiki_documents(size: int) -> Race:
    return wiki_race(size, lambda wiki: list(wiki.doc_ds()), lambda _, lines: lines, "reading and splitting")


@wiki_row("`WikiDataset.tokenizer_bundle`: 1,000 ids on {} bytes", "WikiDataset.tokenizer_bundle", required=0.5)
def wiki_bundle(size: int) -> Race:
    path = written(one_text(size))
    return Race(
        lambda path: WikiDataset(path.parent, vocab_size=1000).tokenizer_bundle().tokenizer,
        lambda: [path],
        baselines={"`train`": lambda path: Tokenizer.train(Corpus(path, documents="line"), 1000, special_tokens=[END])},
        summary=lambda tok: tok.fingerprint,
    )
