"""Making, changing and writing a tokenizer. Each run starts from one that is newly loaded, and uses what it makes."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

from inputs import END, MB, a_round, model_folder, scratch, tokenizer, unread
from timing import Race

import bpe_nbdev
from bpe_nbdev import BasicTokenizer, Tokenizer, reference
from rows import row
from rows.training import GPT2_PATTERN, trained_in_place

vocabulary_row = partial(row, small="small", large="qwen", rounds=3)
WORDS = ["Zxqvword", "Qwzxword"]


def editable(name: str, model: str) -> Any:
    """Ours, or tokenizers' before it is compiled."""
    if name != "tokenizers":
        return tokenizer(model)
    return importlib.import_module(name).Tokenizer.from_file(str(model_folder(model) / "tokenizer.json"))


def change(model: str, make: Callable[[Tokenizer], Tokenizer]) -> Race:
    """A change that no peer makes, against loading the tokenizer's JSON."""
    path = model_folder(model) / "tokenizer.json"
    return Race(
        lambda tok, _: make(tok).encode("a"),
        lambda: [None],
        baselines={"loading its `tokenizer.json`": lambda *_: Tokenizer.load(path).encode("a")},
        setup=lambda _: tokenizer(model),
    )


def addition(model: str, ours: Callable[[Tokenizer], Tokenizer], method: str) -> Race:
    def with_tokenizers(theirs: Any, _: None) -> int:
        getattr(theirs, method)(WORDS)
        return len(theirs.compile().encode(WORDS[0]))

    return Race(
        lambda tok, _: ours(tok).count(WORDS[0], allowed_special="all"),
        lambda: [None],
        peers={"tokenizers": with_tokenizers},
        setup=partial(editable, model=model),
    )


@vocabulary_row("`with_special_tokens`, {}", "Tokenizer.with_special_tokens")
def with_special_tokens(model: str) -> Race:
    return addition(model, lambda tok: tok.with_special_tokens(WORDS), "add_special_tokens")


@vocabulary_row("`with_tokens`, {}", "Tokenizer.with_tokens")
def with_tokens(model: str) -> Race:
    return addition(model, lambda tok: tok.with_tokens(WORDS), "add_tokens")


@vocabulary_row("`with_renamed_tokens`, {}", "Tokenizer.with_renamed_tokens")
def with_renamed_tokens(model: str) -> Race:
    return change(model, lambda tok: tok.with_renamed_tokens({END: "<|end|>"}))


@vocabulary_row("`with_chat_template`, {}", "Tokenizer.with_chat_template")
def with_chat_template(model: str) -> Race:
    return change(model, lambda tok: tok.with_chat_template("{{ messages }}"))


@vocabulary_row("`truncate` to half, {}", "Tokenizer.truncate")
def truncate(model: str) -> Race:
    return change(model, lambda tok: tok.truncate(tok.vocab_size // 2)[0])


@vocabulary_row("`Tokenizer(model)`, {}", "Tokenizer")
def from_model(model: str) -> Race:
    return change(model, lambda tok: Tokenizer(tok.model))


@vocabulary_row("`from_merges`, {}", "Tokenizer.from_merges")
def from_merges(model: str) -> Race:
    tok = tokenizer(model)
    numbers = {tok.token_id(bytes([byte])): byte for byte in range(256)}  # as `from_merges` numbers the bytes
    merges = [(numbers.get(left, left), numbers.get(right, right)) for left, right, *_ in tok.merges]
    race = change(model, lambda _: Tokenizer.from_merges(merges, split="gpt2"))
    race.summary = len
    return race


@row("`from_pretrained`, {} from the Hub's cache", "Tokenizer.from_pretrained", small="gpt2", rounds=3)
def from_hub(_: str) -> Race:
    import tokenizers
    from huggingface_hub import hf_hub_download

    def with_tokenizers(repo: str) -> list[int]:
        path = hf_hub_download(repo, "tokenizer.json", local_files_only=True)
        return tokenizers.Tokenizer.from_file(path).compile().encode("Hello").ids

    repo = "openai-community/gpt2"
    Tokenizer.from_pretrained(repo)  # fills the cache
    return Race(
        lambda repo: Tokenizer.from_pretrained(repo, local_files_only=True).encode("Hello"),
        lambda: [repo],
        peers={"tokenizers": with_tokenizers},
    )


@row("`from_pretrained`, {} from a folder", "Tokenizer.from_pretrained", large="qwen", rounds=3)
def from_folder(model: str) -> Race:
    folder = scratch() / "hf"
    tokenizer(model).export(folder, "hf")
    return Race(
        lambda _: Tokenizer.from_pretrained(str(folder)).encode("Hello"),
        lambda: [None],
        peers={"tokenizers": lambda _: editable("tokenizers", model).compile().encode("Hello").ids},
    )


def writing(model: str, write: Callable[[Tokenizer, Any], None]) -> Race:
    return Race(
        write,
        lambda: [None],
        peers={"tokenizers": lambda theirs, _: theirs.save(str(scratch() / "tokenizer.json"))},
        setup=partial(editable, model=model),
        summary=None,
    )


@vocabulary_row("`save`, {}", "Tokenizer.save")
def save(model: str) -> Race:
    return writing(model, lambda tok, _: tok.save(scratch() / "tok.bpe"))


@vocabulary_row("`export` to Hugging Face, {}", "Tokenizer.export")
def export_hf(model: str) -> Race:
    return writing(model, lambda tok, _: tok.export(scratch() / "out", "hf"))


@row("`export` {} to `{}`", "Tokenizer.export", large="gpt2", each=["c", "tiktoken", "gguf"], required=None, rounds=3)
def export(model: str, format: str) -> Race:
    return Race(
        lambda tok, _: tok.export(scratch() / "out", format),
        lambda: [None],
        baselines={"`save`": lambda tok, _: tok.save(scratch() / "tok.bpe")},
        setup=lambda _: tokenizer(model),
        summary=None,
    )


@row("`to_tiktoken`, {}", "Tokenizer.to_tiktoken", small="small", large="gpt2", required=None, rounds=3)
def to_tiktoken(model: str) -> Race:
    import tiktoken

    def built(tok: Tokenizer, _: None) -> list[int]:
        ranks = {token: number for number, token in enumerate(tok.vocab[:-1])}
        return tiktoken.Encoding(model, pat_str=GPT2_PATTERN, mergeable_ranks=ranks, special_tokens={}).encode("Hello")

    return Race(
        lambda tok, _: tok.to_tiktoken().encode("Hello"),
        lambda: [None],
        baselines={"an unchecked `tiktoken.Encoding`": built},
        setup=lambda _: tokenizer(model),
    )


@vocabulary_row("`same_ids`, {}", "Tokenizer.same_ids")
def same_ids(model: str) -> Race:
    def by_hand(first: Tokenizer, second: Tokenizer) -> bool:
        return first.vocab == second.vocab and first.merges == second.merges

    return Race(
        lambda both, _: Tokenizer.same_ids(*both),
        lambda: [None],
        baselines={"comparing tokens and merges": lambda both, _: by_hand(*both)},
        setup=lambda _: (tokenizer(model), tokenizer(model)),
    )


@row("`new_token_spellings`, {} new ids of GPT-2", "Tokenizer.new_token_spellings", small=10, large=4000, required=None)
def new_token_spellings(count: int) -> Race:
    old = tokenizer("gpt2")
    new = old.extend(unread(MB, name="multilingual"), old.vocab_size + count)

    def one_by_one(old: Tokenizer) -> dict[int, list[int]]:
        return {number: old.encode(new.token_bytes(number)) for number in range(old.vocab_size, new.vocab_size)}

    return Race(
        new.new_token_spellings,
        lambda: [old],
        baselines={"`encode` of each new token": one_by_one},
        summary=lambda spellings: {number: old.decode_bytes(ids) for number, ids in spellings.items()},
    )


def basic() -> BasicTokenizer:
    return trained_in_place(unread(100_000)[0], 1000)


classic_row = partial(row, small=60, large=100_000, rounds=3)


@classic_row("The function `encode`, {} characters", "encode")
def classic_encode(size: int) -> Race:
    merges = list(basic().merge_rule)
    return Race(
        lambda text: bpe_nbdev.encode(text, 1000, merges),
        partial(a_round, size, 10_000),
        baselines={"`reference.encode`": lambda text: reference.encode(text, 1000, merges)},
    )


@classic_row("`BasicTokenizer.encode`, {} characters", "BasicTokenizer.encode")
def basic_encode(size: int) -> Race:
    tok = basic()
    merges = list(tok.merge_rule)
    baselines = {"`reference.encode`": lambda text: reference.encode(text, 1000, merges)}
    return Race(tok.encode, partial(a_round, size, 10_000), baselines=baselines)


def decoding(size: int, tok: BasicTokenizer, ours: Callable[[list[int]], str]) -> Race:
    vocab = tok.vocab
    return Race(
        ours,
        lambda: [tok.encode(text) for text in a_round(size, 50_000)],
        baselines={"joining the tokens": lambda ids: b"".join([vocab[n] for n in ids]).decode(errors="replace")},
    )


@classic_row("The function `decode`, {} characters", "decode", required=None)
def classic_decode(size: int) -> Race:
    tok = basic()
    return decoding(size, tok, partial(bpe_nbdev.decode, vocab=tok.vocab))


@classic_row("`BasicTokenizer.decode`, {} characters", "BasicTokenizer.decode")
def basic_decode(size: int) -> Race:
    tok = basic()
    return decoding(size, tok, tok.decode)


@row("`build_ranks`, {}", "build_ranks", small="small", large="qwen", required=0.8)
def build_ranks(model: str) -> Race:
    merges = [tuple(merge[:2]) for merge in tokenizer(model).merges]
    baselines = {"a comprehension": lambda merges: {pair: rank for rank, pair in enumerate(merges)}}
    return Race(bpe_nbdev.build_ranks, lambda: [merges], baselines=baselines, summary=dict)


@row("`BasicTokenizer.as_protocol`, {} ids", "BasicTokenizer.as_protocol", small=300, large=16_384, required=0.8)
def basic_as_protocol(count: int) -> Race:
    tok = trained_in_place(unread(MB)[0], count)
    return Race(
        lambda _: tok.as_protocol(),
        lambda: [None],
        baselines={"`from_merges`": lambda _: Tokenizer.from_merges(list(tok.merge_rule))},
        summary=lambda made: made.fingerprint,
    )
