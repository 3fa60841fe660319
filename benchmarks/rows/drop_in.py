"""Under transformers and tiktoken, beside those libraries as they come and under the other drop-ins."""

import importlib
import random
import tempfile
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from inputs import END, PUBLISHED, VOCABULARIES, a_round, conversation, in_batches, tokenizer, unread
from peers import warming_texts
from timing import Race, plain

import bpe_nbdev
from bpe_nbdev import Tokenizer
from rows import row
from rows.lexical import equations, operators

DROP_INS = ["fastokens", "snaptokens", "gigatoken"]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}:\n{% if m.role == 'assistant' %}{% generation %}{{ m.content }}"
    "{{ eos_token }}{% endgeneration %}{% else %}{{ m.content }}{{ eos_token }}{% endif %}{% endfor %}"
)
PADDED = {"padding": True, "truncation": True, "max_length": 128}
drop_in_row = partial(row, each=["gpt2", "qwen"], environment="interop")


def original(model: str) -> Tokenizer:
    """Qwen is here without NFC, which tiktoken lacks."""
    return Tokenizer.load(VOCABULARIES / PUBLISHED[model]) if model == "qwen" else tokenizer(model)


@cache
def exported(model: str) -> tempfile.TemporaryDirectory:
    folder = tempfile.TemporaryDirectory()
    original(model).with_special_tokens(pad_token=END).export(folder.name, "hf")
    return folder


def from_pretrained(name: str, model: str) -> Any:
    """A contestant under transformers, in the way that its own documentation gives."""
    import transformers

    transformers.logging.set_verbosity_error()
    load = partial(transformers.AutoTokenizer.from_pretrained, exported(model).name)
    if name == "transformers":
        return load()
    library = importlib.import_module("bpe_nbdev" if name == "ours" else name)
    if name == "gigatoken":
        return library.Tokenizer(load()).as_hf()
    library.patch_transformers()
    try:
        return load()
    finally:
        library.unpatch_transformers()  # what was loaded stays fast


@cache
def warmed(name: str, model: str) -> Any:
    loaded = from_pretrained(name, model)
    loaded(warming_texts()[:250])
    return loaded


def race_of(model: str, call: Callable[[Any, Any], Any], inputs: Callable[[], list[Any]]) -> Race:
    peers = dict.fromkeys(["transformers", *DROP_INS], call)
    return Race(call, inputs, peers, setup=partial(warmed, model=model), optional=DROP_INS)


def batches() -> list[list[str]]:
    """Batches of 256 texts, each of 200 to 1,000 characters."""
    rng = random.Random(0)
    return in_batches([text[: rng.randint(200, 1000)] for text in unread(1000, 512)], 256)


@drop_in_row("transformers' `tokenizer(text)`, {} characters, {}", "patch_transformers", small=60, required=2, aim=5)
def call(size: int, model: str) -> Race:
    return race_of(model, lambda tok, text: tok(text), partial(a_round, size, 100_000))


@drop_in_row(
    "A padded, truncated batch to {}, {}", "patch_transformers", large=["arrays", "tensors"], required=2, aim=5
)
def padded_batch(kind: str, model: str) -> Race:
    importlib.import_module("torch").set_num_threads(1)
    tensors = {"arrays": "np", "tensors": "pt"}[kind]
    return race_of(model, lambda tok, texts: tok(texts, return_tensors=tensors, **PADDED), batches)


@drop_in_row("A batch to {}, {}", large="lists", required=1.2, aim=2)
def plain_batch(_: str, model: str) -> Race:
    return race_of(model, lambda tok, texts: tok(texts), batches)


@drop_in_row("A batch with {}, {}", large="offsets", required=3, aim=10, bar_against="transformers")
def batch_with(_: str, model: str) -> Race:
    return race_of(model, lambda tok, texts: tok(texts, return_offsets_mapping=True), batches)


@drop_in_row("`batch_decode` of {}, {}", large="lists", required=1.2, aim=2)
def batch_decode(_: str, model: str) -> Race:
    ours = original(model)
    return race_of(
        model, lambda tok, rows: tok.batch_decode(rows), lambda: [ours.encode_batch(one).tolist() for one in batches()]
    )


@drop_in_row("`datasets.map`, {} texts of 500 characters, {}", large=1000, required=1.2, aim=2)
def dataset_map(count: int, model: str) -> Race:
    import datasets

    datasets.disable_progress_bars()
    race = race_of(
        model,
        lambda tok, data: data.map(lambda rows: tok(rows["text"]), batched=True, new_fingerprint="timed"),
        lambda: [datasets.Dataset.from_dict({"text": unread(500, count)})],
    )
    race.summary = lambda data: plain(data.to_dict())
    return race


@drop_in_row(
    "`apply_chat_template` with its mask, {} messages, {}", small=4, required=1.5, aim=3, bar_against="transformers"
)
def chat_template(turns: int, model: str) -> Race:
    return race_of(
        model,
        lambda tok, chat: tok.apply_chat_template(chat, chat_template=TEMPLATE, return_assistant_tokens_mask=True),
        lambda: in_batches(conversation(100 * turns, 500), turns),
    )


@cache
def encodings(model: str) -> dict[str, Any]:
    import gigatoken
    import tiktoken

    stock = bpe_nbdev.without_speed_up(original(model).to_tiktoken())
    parts = {"pat_str": stock._pat_str, "mergeable_ranks": stock._mergeable_ranks}
    bpe_nbdev.patch_tiktoken()
    ours = tiktoken.Encoding(model, **parts, special_tokens=stock._special_tokens)
    bpe_nbdev.unpatch_tiktoken()
    theirs = gigatoken.Tokenizer(f"{exported(model).name}/tokenizer.json").as_tiktoken()
    found = {"ours": ours, "tiktoken": stock, "gigatoken": theirs}
    for encoding in found.values():
        for text in warming_texts()[:250]:
            encoding.encode(text)
    return found


@drop_in_row(
    "tiktoken's `encode`, {} characters, {}",
    "patch_tiktoken",
    small=2000,
    large=200_000,
    required=5,
    aim=10,
    bar_against="tiktoken",
)
def tiktoken_encode(size: int, model: str) -> Race:
    def encode(encoding: Any, text: str) -> list[int]:
        return encoding.encode(text)

    peers = {"tiktoken": encode, "gigatoken": encode}
    return Race(encode, partial(a_round, size), peers, setup=encodings(model).__getitem__)


def first_ids(tok: Any) -> list[int]:
    return list(tok("Hello")["input_ids"])


once_row = partial(row, small="small", large="gpt2", rounds=3, environment="interop")


@once_row("Load {} in transformers, and encode a word")
def patched_load(model: str) -> Race:
    exported(model)
    calls = {name: lambda model, name=name: first_ids(from_pretrained(name, model)) for name in ["ours", *DROP_INS]}
    return Race(calls.pop("ours"), lambda: [model], calls)


def conversion(model: str, source: Callable[[], Any], convert: Callable[[Any], list[int]]) -> Race:
    """Making one kind of tokenizer from another, and using it once, against loading it in transformers."""
    exported(model)
    return Race(
        lambda made, _: convert(made),
        lambda: [model],
        baselines={"transformers' own load": lambda _, model: first_ids(from_pretrained("transformers", model))},
        setup=lambda name: source() if name == "ours" else None,
    )


@once_row("`speed_up`, {}", "speed_up")
def speed_up(model: str) -> Race:
    return conversion(
        model, lambda: from_pretrained("transformers", model), lambda hf: first_ids(bpe_nbdev.speed_up(hf))
    )


@once_row("`without_speed_up`, {}", "without_speed_up")
def without_speed_up(model: str) -> Race:
    source = partial(from_pretrained, "ours", model)
    return conversion(model, source, lambda fast: first_ids(bpe_nbdev.without_speed_up(fast)))


@once_row("`from_object`, {}", "Tokenizer.from_object")
def from_object(model: str) -> Race:
    source = partial(from_pretrained, "transformers", model)
    return conversion(model, source, lambda hf: Tokenizer.from_object(hf).encode("Hello"))


@once_row("`to_transformers`, {}", "Tokenizer.to_transformers", required=None)
def to_transformers(model: str) -> Race:
    return conversion(model, partial(original, model), lambda tok: first_ids(tok.to_transformers()))


@row(
    "`OpTokenizer.to_transformers`, and a call on {} characters",
    "OpTokenizer.to_transformers",
    small=60,
    large=200_000,
    required=None,
    rounds=3,
    environment="interop",
)
def operators_in_transformers(size: int) -> Race:
    tok = operators()
    return Race(
        lambda text: tok.to_transformers()(text, add_special_tokens=False)["input_ids"],
        lambda: equations(size)[:10],
        baselines={"`OpTokenizer.encode`": tok.encode},
    )
