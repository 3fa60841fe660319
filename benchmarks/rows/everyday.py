"""The short calls of a running server. Every library is warmed on other text, and gives the same kind of result.

Each call is a lambda, so that all pay the same for being called. The geometric mean of these rows has a bar of its own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from inputs import a_round, in_batches
from peers import ENCODERS, warmed
from timing import Calls, Race

from rows import row

everyday_row = partial(row, each=["gpt2", "qwen"], aim=3, rounds=9)


def libraries(model: str) -> list[Any]:
    return [warmed(name, model) for name in ("ours", *ENCODERS)]


def with_tiktoken(model: str, peers: Calls, call_for: Callable[[Any], Callable[..., Any]]) -> Calls:
    """tiktoken has no normaliser, which Qwen needs."""
    return peers | {"tiktoken": call_for(warmed("tiktoken", model))} if model == "gpt2" else peers


def ids_of(model: str, size: int) -> list[list[int]]:
    return warmed("ours", model).encode_batch(a_round(size)).tolist()


@everyday_row("`encode`, {} characters, {}", "Tokenizer.encode", small=[60, 2000], large=200_000)
def encode(size: int, model: str) -> Race:
    tok, giga, fast, snap, hf, splintr = libraries(model)
    peers = {
        "gigatoken": lambda text: giga.encode(text).tolist(),
        "fastokens": lambda text: fast.encode(text).ids,
        "snaptokens": lambda text: snap.encode(text).ids,
        "tokenizers": lambda text: hf.encode(text).ids,
        "splintr": lambda text: splintr.encode(text),
    }
    peers = with_tiktoken(model, peers, lambda tik: lambda text: tik.encode_ordinary(text))
    return Race(lambda text: tok.encode(text), partial(a_round, size), peers)


@everyday_row('`encode` with `allowed_special="all"`, {} characters, {}', small=200)
def encode_special(size: int, model: str) -> Race:
    race, tok = encode(size, model), warmed("ours", model)
    race.ours = lambda text: tok.encode(text, allowed_special="all")
    return race


@everyday_row("`count`, {} characters, {}", "Tokenizer.count", small=[200, 8000])
def count(size: int, model: str) -> Race:
    tok, giga, fast, snap, hf, splintr = libraries(model)
    peers = {
        "gigatoken": lambda text: len(giga.encode(text)),
        "fastokens": lambda text: len(fast.encode(text)),
        "snaptokens": lambda text: len(snap.encode(text)),
        "tokenizers": lambda text: len(hf.encode(text)),
        "splintr": lambda text: len(splintr.encode_flat(text)) // 4,
    }
    peers = with_tiktoken(model, peers, lambda tik: lambda text: len(tik.encode_ordinary(text)))
    return Race(lambda text: tok.count(text), partial(a_round, size), peers)


@everyday_row("`encode_array`, {} characters, {}", "Tokenizer.encode_array", small=200)
def encode_array(size: int, model: str) -> Race:
    tok, giga, *_ = libraries(model)
    peers = {"gigatoken": lambda text: giga.encode(text)}
    peers = with_tiktoken(model, peers, lambda tik: lambda text: tik.encode_to_numpy(text))
    return Race(lambda text: tok.encode_array(text), partial(a_round, size), peers)


@everyday_row(
    "`encode_batch` to lists, {} texts of 200 characters, {}",
    "Tokenizer.encode_batch Batch Batch.tolist",
    small=8,
    large=1000,
)
def encode_lists(count: int, model: str) -> Race:
    tok, giga, fast, snap, hf, splintr = libraries(model)
    peers = {
        "gigatoken": lambda texts: giga.encode_batch_list(texts, parallel=count > 100),
        "fastokens": lambda texts: [found.ids for found in fast.encode_batch(texts)],
        "snaptokens": lambda texts: [found.ids for found in snap.encode_batch(texts)],
        "tokenizers": lambda texts: [found.ids for found in hf.encode_batch(texts)],
        "splintr": lambda texts: splintr.encode_batch(texts),
    }
    peers = with_tiktoken(model, peers, lambda tik: lambda texts: [tik.encode_ordinary(text) for text in texts])
    return Race(lambda texts: tok.encode_batch(texts).tolist(), lambda: in_batches(a_round(200), count), peers)


@everyday_row("`decode`, {} characters, {}", "Tokenizer.decode", small=[60, 4000])
def decode(size: int, model: str) -> Race:
    tok, giga, fast, snap, hf, splintr = libraries(model)
    peers = {
        "gigatoken": lambda ids: giga.decode(ids).decode(),
        "fastokens": lambda ids: fast.decode(ids),
        "snaptokens": lambda ids: snap.decode(ids),
        "tokenizers": lambda ids: hf.decode(ids),
        "splintr": lambda ids: splintr.decode(ids),
    }
    peers = with_tiktoken(model, peers, lambda tik: lambda ids: tik.decode(ids))
    return Race(lambda ids: tok.decode(ids), partial(ids_of, model, size), peers)


@everyday_row("`decode_batch`, {} texts of 200 characters, {}", "Tokenizer.decode_batch", small=64)
def decode_batch(count: int, model: str) -> Race:
    tok, giga, fast, snap, hf, splintr = libraries(model)
    peers = {
        "gigatoken": lambda rows: [giga.decode(ids).decode() for ids in rows],
        "fastokens": lambda rows: fast.decode_batch(rows),
        "snaptokens": lambda rows: snap.decode_batch(rows),
        "tokenizers": lambda rows: [hf.decode(ids) for ids in rows],
        "splintr": lambda rows: splintr.decode_batch(rows),
    }

    def batches() -> list[list[list[int]]]:
        return in_batches(tok.encode_batch(a_round(200, max(200 * count, 200_000))).tolist(), count)

    return Race(lambda rows: tok.decode_batch(rows), batches, peers)


@everyday_row("Decode {} characters as a stream, {}", "Tokenizer.stream_decoder", small=2000)
def stream(size: int, model: str) -> Race:
    tok, *_, hf, splintr = libraries(model)
    peers = {
        "tokenizers": lambda ids: "".join(filter(None, map(hf.decode_stream().step, ids))),
        "splintr": lambda ids: "".join(filter(None, map(splintr.streaming_decoder().add_token, ids))),
    }
    return Race(
        lambda ids: "".join(filter(None, map(tok.stream_decoder().step, ids))), partial(ids_of, model, size), peers
    )
