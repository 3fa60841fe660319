"""Large inputs, each run in a new process with a newly loaded tokenizer."""

import importlib
import os
import struct
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from inputs import (
    MB,
    ROOT,
    WORST_CASES,
    cores,
    documents,
    model_folder,
    one_text,
    scratch,
    text_file,
    tokenizer,
    worst_case,
)
from peers import ENCODERS, ids_digest, load
from timing import Race, SelfTimed

from bpe_nbdev import Tokenizer
from rows import row

SPELT_IN_TEXT = ("tekken", "mistral", "gemma")  # the texts hold spellings of their special tokens, such as <s>
# Each library's fastest call. gigatoken would take a forked process for a worker, and keep to one thread.
BATCH_CALLS = {
    "gigatoken": lambda tok, texts: tok.encode_batch(texts, parallel=cores() > 1),
    "fastokens": lambda tok, texts: tok.encode_batch_flat(texts),
    "snaptokens": lambda tok, texts: tok.encode_batch_flat(texts),
    "tokenizers": lambda tok, texts: tok.encode_batch(texts, add_special_tokens=False),
    "splintr": lambda tok, texts: tok.encode_batch_flat(texts),
    "tiktoken": lambda tok, texts: tok.encode_ordinary_batch(texts, num_threads=cores()),
}
FASTEST = ("gigatoken", "fastokens", "snaptokens", "tokenizers")
PEERS = {
    "gpt2": (*ENCODERS, "tiktoken"),
    "cl100k": (*FASTEST, "tiktoken"),
    "o200k": (*FASTEST, "tiktoken"),
    "mistral": ("gigatoken", "tokenizers"),
    "gemma": ("gigatoken", "snaptokens", "tokenizers"),
}


def cold(model: str) -> Callable[[str], Any]:
    importlib.import_module("awkward")  # which gigatoken would import on its clock
    model_folder(model)
    return partial(load, model=model)


def batch_race(model: str, texts: Callable[[], list[str]], peers: Sequence[str]) -> Race:
    special = "all" if model in SPELT_IN_TEXT else ()  # as the peers do
    return Race(
        lambda tok, texts: tok.encode_batch(texts, allowed_special=special),
        lambda: [texts()],
        peers={name: BATCH_CALLS[name] for name in peers},
        setup=cold(model),
        apart=True,
        summary=ids_digest,
    )


batch_row = partial(row, "Encode {}, {}", "Tokenizer.encode_batch", rounds=3)


@batch_row(large="mixed", each=["gpt2", "mistral"], required=1.25, aim=2, one_core=True)
@batch_row(large=["english", "code", "multilingual"], each=["gpt2"], required=2, aim=3)
@batch_row(large="large", each=["gpt2", "qwen"], required=2, aim=3, rounds=5)
@batch_row(large="mixed", each=["cl100k", "o200k", "tekken", "mistral", "gemma"], required=2, aim=3)
@batch_row(large="mixed", each=["gpt2", "qwen", "deepseek"], required=2, aim=3, rounds=5)
def batch(source: str, model: str) -> Race:
    peers = PEERS.get(model, FASTEST)
    if source != "mixed" or cores() == 1:  # to save time, the slowest peers run only in a model's main row
        peers = [name for name in peers if name in FASTEST]
    return batch_race(model, partial(documents, text_file(source)), peers)


@row("Encode {} with an accent to compose in each document, Qwen", large="english", aim=2, rounds=3)
def batch_accented(source: str) -> Race:
    path = text_file(source)
    return batch_race("qwen", lambda: [text + " cafe\u0301" for text in documents(path)], FASTEST)


@row("Encode {} a second time, GPT-2", large="mixed", aim=1.5, rounds=3)
def batch_again(source: str) -> Race:
    race = batch_race("gpt2", partial(documents, text_file(source)), FASTEST)

    def used(name: str) -> Any:
        tok = load(name, "gpt2")
        race.calls[name](tok, *race.inputs())
        return tok

    race.setup = used
    return race


@row("Encode {} bytes with no split, 2,048 ids", large=MB, required=4, aim=10, one_core=True)
def unsplit(size: int) -> Race:
    text = one_text(size)
    return batch_race("unsplit", lambda: [text], ["tokenizers"])  # gigatoken is known to give wrong ids


@row("Encode {} bytes of {}, GPT-2", large=MB, each=list(WORST_CASES), aim=3, rounds=3, one_core=True)
def worst(size: int, name: str) -> Race:
    return batch_race("gpt2", lambda: [worst_case(name, size)], ["tokenizers"])


def one_text_race(size: int, ours: Callable[..., Any], finish: Callable[[Any], Any], summary: Any) -> Race:
    def peer(name: str) -> Callable[[Any, str], Any]:
        return lambda tok, text: finish(BATCH_CALLS[name](tok, [text]))

    text, peers = one_text(size), {name: peer(name) for name in FASTEST}
    return Race(ours, lambda: [text], peers=peers, setup=cold("gpt2"), apart=True, summary=summary)


@row("`encode_array`, one text of {} bytes, GPT-2", "Tokenizer.encode_array", large=10 * MB, rounds=3)
def long_array(size: int) -> Race:
    return one_text_race(size, lambda tok, text: [tok.encode_array(text)], lambda output: output, ids_digest)


@row("`count`, one text of {} bytes, GPT-2", "Tokenizer.count", large=10 * MB, rounds=3)
def long_count(size: int) -> Race:
    def id_count(output: Any) -> int:
        return len(output[0]) // 4 if isinstance(output, tuple) else len(output[0])

    return one_text_race(size, Tokenizer.count, id_count, int)


@row("Decode a list to {} bytes of `str`, GPT-2", "Tokenizer.decode", large=10 * MB, required=1.5, aim=3)
def decode_text(size: int) -> Race:
    ids = tokenizer("gpt2").encode_array(one_text(size))
    peers = {name: lambda tok, ids: tok.decode(ids) for name in ("tiktoken", "tokenizers", "fastokens", "snaptokens")}
    return Race(
        Tokenizer.decode,
        lambda: [ids.tolist()],
        peers=peers | {"gigatoken": lambda tok, ids: tok.decode(ids).decode()},
        setup=cold("gpt2"),
        apart=True,
        summary=hash,
    )


@row("Encode {} with superwords", large="english", required=1 / 3, aim=1 / 1.5, rounds=3)
def superwords(source: str) -> Race:
    path, folder = text_file(source), scratch()
    training = documents(path)[::4]
    Tokenizer.train(training, 32_768).save(folder / "plain BPE")
    Tokenizer.train(training, 32_768, superword_after=24_576).save(folder / "ours")
    return Race(
        Tokenizer.encode_batch,
        lambda: [[text for number, text in enumerate(documents(path)) if number % 4]],
        baselines={"plain BPE": Tokenizer.encode_batch},
        setup=lambda name: Tokenizer.load(folder / name),
        apart=True,
        summary=None,
    )


def exported_program(model: str, *flags: str) -> Callable[[Any, list[str]], SelfTimed]:
    """A call that runs exported.c, built with the model's export."""
    folder = scratch()
    tokenizer(model).export(folder, "c", overwrite=True)
    sources = [ROOT / "benchmarks" / "exported.c", "bpe.c"]
    compiler = [os.environ.get("CC", "gcc"), "-std=c11", "-O2", "-I.", *flags]
    subprocess.run([*compiler, *sources, "-o", "timed"], cwd=folder, check=True)

    def run(_: Any, texts: list[str]) -> SelfTimed:
        frames = b"".join(struct.pack("N", len(data)) + data for data in map(str.encode, texts))
        output = subprocess.check_output(["./timed", "tokenizer.bpe"], input=frames, cwd=folder)
        return SelfTimed(struct.unpack_from("d", output)[0], [np.frombuffer(output, np.uint32, offset=8)])

    return run


@row("The exported C on {}, {}", large="mixed", each=["gpt2"], required=None, rounds=3, one_core=True)
def exported(source: str, model: str) -> Race:
    path = text_file(source)
    return Race(
        exported_program(model),
        lambda: [documents(path)],
        baselines={"the package": Tokenizer.encode_batch},
        setup=lambda _: tokenizer(model),
        apart=True,
        summary=ids_digest,
    )


@row("The exported C on {} bytes, with seeded hashes", large=5 * MB, required=0.97, rounds=51, one_core=True)
def seeded(size: int) -> Race:
    texts, header = documents(text_file(size)), scratch() / "seed.h"
    header.write_text("__attribute__((weak)) unsigned long long hash_seed = 0x243F6A8885A308D3;\n")
    return Race(
        exported_program("gpt2", "-include", str(header), "-DBPE_HASH_SEED=hash_seed"),
        lambda: [texts],
        baselines={"a constant seed": exported_program("gpt2")},
        setup=lambda _: None,
        summary=ids_digest,
    )


def first_ids(tok: Any) -> list[int]:
    ids = tok.encode("Hello")
    return list(getattr(ids, "ids", ids))[-1:]  # some put a BOS first


@row("Load the `tokenizer.json` of {}, and encode a word", "Tokenizer.load", small="small", large="deepseek", aim=2)
def load_json(model: str) -> Race:
    path = model_folder(model) / "tokenizer.json"
    return Race(
        lambda _: first_ids(Tokenizer.load(path)),
        lambda: [model],
        peers={name: lambda model, name=name: first_ids(load(name, model)) for name in ENCODERS},
        apart=True,
    )


@row("Load the native file of {}, and encode a word", "Tokenizer.load", large="gpt2", required=3, aim=10)
def load_native(model: str) -> Race:
    ranks = scratch() / "ranks.tiktoken"
    tokenizer(model).export(ranks, "tiktoken")

    def with_tiktoken(_: Path) -> list[int]:
        from tiktoken import Encoding
        from tiktoken.load import load_tiktoken_bpe

        from rows.training import GPT2_PATTERN

        os.environ["TIKTOKEN_CACHE_DIR"] = ""
        tokens = load_tiktoken_bpe(str(ranks))
        return first_ids(Encoding(model, pat_str=GPT2_PATTERN, mergeable_ranks=tokens, special_tokens={}))

    return Race(
        lambda path: first_ids(Tokenizer.load(path)),
        lambda: [model_folder(model) / "tokenizer.bpe"],
        peers={"tiktoken": with_tiktoken},
        apart=True,
    )
