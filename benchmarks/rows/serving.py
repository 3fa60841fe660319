"""A server's other calls, with Qwen warmed as in the everyday rows."""

from bisect import bisect_left
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from inputs import MB, a_round, in_batches, settings, unread
from peers import warmed
from timing import Race

from bpe_nbdev import replace_surrogates
from rows import everyday, row

MODEL = "qwen"


@row("`decode_batch`, {} texts of 200 characters", "Tokenizer.decode_batch", large=10_000)
def decode_many(count: int) -> Race:
    return everyday.decode_batch(count, MODEL)


@row("Decode {} characters as a stream", "Tokenizer.stream_decoder", large=200_000)
def long_stream(size: int) -> Race:
    return everyday.stream(size, MODEL)


@row("Decode {} characters as a stream, with two stop strings", small=2000, required=None)
def stream_with_stops(size: int) -> Race:
    tok = warmed("ours", MODEL)

    def streamed(ids: list[int], stop: list[str] | None) -> str:
        stream = tok.stream_decoder(stop=stop)
        return "".join(map(stream.step, ids)) + stream.flush()

    return Race(
        partial(streamed, stop=["\nUser says:", "</answer>"]),
        partial(everyday.ids_of, MODEL, size),
        baselines={"with none": partial(streamed, stop=None)},
    )


@row("`decode_bytes`, {} characters", "Tokenizer.decode_bytes", small=60, large=MB)
def decode_bytes(size: int) -> Race:
    tok, giga = warmed("ours", MODEL), warmed("gigatoken", MODEL)
    peers = {"gigatoken": lambda ids: giga.decode(ids)}
    return Race(lambda ids: tok.decode_bytes(ids), partial(everyday.ids_of, MODEL, size), peers)


@row("`clip` {} characters to 100 tokens", "Tokenizer.clip", small=2000)
def clip(size: int) -> Race:
    tok = warmed("ours", MODEL)
    return Race(
        lambda text: tok.clip(text, 100),
        partial(a_round, size),
        baselines={"`encode`, a slice and `decode`": lambda text: tok.decode(tok.encode(text)[:100])},
        summary=None,  # the baseline may cut inside a character
    )


@row("`clip` {} characters to 100 tokens", "Tokenizer.clip", large=100 * MB, required=0.8)
def clip_long(size: int) -> Race:
    tok, (start,) = warmed("ours", MODEL), unread(2000, name="english")
    whole = start * (1000 if settings.quick else size // 2000)
    return Race(
        lambda _: tok.clip(whole, 100),
        lambda: [None] * 100,
        baselines={"its first 2,000 alone": lambda _: tok.clip(start, 100)},
    )


@row("`heal`, {} characters", "Tokenizer.heal", small=[60, 2000], large=200_000, required=None)
def heal(size: int) -> Race:
    tok = warmed("ours", MODEL)
    return Race(
        lambda text: tok.heal(text),
        partial(a_round, size, 20 * min(size, 2000)),
        baselines={"`encode`": lambda text: (tok.encode(text), b"")},
        summary=lambda healed: tok.decode_bytes(healed[0]) + healed[1],
    )


@row("`Batch.padded`, {} texts of 200 characters", "Batch.padded", small=8, large=1000)
def padded(count: int) -> Race:
    tok, giga = warmed("ours", MODEL), warmed("gigatoken", MODEL)

    def with_gigatoken(texts: list[str]) -> tuple[Any, Any]:
        ids, lengths = giga.encode_batch_padded(texts, 0, parallel=count > 100)
        return ids.astype(np.int64), np.arange(ids.shape[1]) < lengths[:, None]

    peers = {"gigatoken": with_gigatoken}
    return Race(lambda texts: tok.encode_batch(texts).padded(0), lambda: in_batches(a_round(200), count), peers)


@row("`replace_surrogates`, {} characters", "replace_surrogates", small=200, large=MB)
def surrogates(size: int) -> Race:
    def through_utf16(text: str) -> str:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    return Race(
        lambda text: replace_surrogates(text),
        lambda: [text + "\ud83d" if number % 10 == 0 else text for number, text in enumerate(a_round(size))],
        baselines={"a trip through UTF-16": through_utf16},
    )


def ascii_words(model: str) -> list[str]:
    return [token.decode() for token in warmed("ours", model).vocab if token.isalpha()][:2000]


@row("`token_id`, {}", "Tokenizer.token_id", small="small", large="qwen")
def token_id(model: str) -> Race:
    tok, hf, fast = (warmed(name, model) for name in ("ours", "tokenizers", "fastokens"))
    peers = {"tokenizers": lambda word: hf.token_to_id(word), "fastokens": lambda word: fast.token_to_id(word)}
    words = ascii_words(model)
    return Race(lambda word: tok.token_id(word), lambda: words, peers)


@row("`token_bytes`, {}", "Tokenizer.token_bytes", small="small", large="qwen")
def token_bytes(model: str) -> Race:
    tok, splintr = warmed("ours", model), warmed("splintr", model)
    ids = np.random.default_rng(0).integers(tok.vocab_size - 300, size=5000).tolist()
    peers = {"splintr": lambda number: splintr.decode_token_bytes(number)}
    return Race(lambda number: tok.token_bytes(number), lambda: ids, peers)


@row("`ids_with_prefix`, {}", "Tokenizer.ids_with_prefix", small="small", large="qwen")
def ids_with_prefix(model: str) -> Race:
    tok = warmed("ours", model)
    ordered = sorted((token, number) for number, token in enumerate(tok.vocab))

    def by_bisection(prefix: str) -> list[int]:
        start = prefix.encode()
        places = range(bisect_left(ordered, (start,)), len(ordered))
        return sorted(ordered[place][1] for place in takewhile(lambda at: ordered[at][0].startswith(start), places))

    prefixes = [" " + word[:3] for word in ascii_words(model)[100:400]]
    return Race(tok.ids_with_prefix, lambda: prefixes, baselines={"bisection of a sorted list": by_bisection})
