"""A direct method's C gives what its Python body gives, and the method passes for an ordinary one."""

import inspect
import pickle
import random
import re
import weakref
from unittest import mock

import numpy as np
import pytest
from generators import ADDED, later_models, odd_model, valid_texts
from outcomes import outcome

from bpe_nbdev import Batch, Tokenizer, _engine, replace_surrogates

ENCODING = ["encode", "encode_array", "count", "encode_batch"]
DECODING = ["decode", "decode_bytes", "decode_batch"]
SWITCH = [True, True, False, False, 1, None]
OPTIONS = {
    "allowed_special": ["all", "all", (), [], set(), None, "none", ADDED[:1]],
    "errors": ["strict", "replace", "ignore", None],
    "threads": [None, 1, 2, 0, 1.0],
    **dict.fromkeys(["bos", "eos", "drop_missing", "skip_special", "skip_unknown"], SWITCH),
}


def comparable(function):
    def call(*args, **options):
        result = function(*args, **options)
        return vars(result) if isinstance(result, Batch) else result

    return call


def random_argument(rng, name, texts, vocab_size):
    if name.endswith("_batch"):
        items = [random_argument(rng, name.removesuffix("_batch"), texts, vocab_size) for _ in range(rng.randrange(4))]
        return rng.choice([list, list, tuple])(items)
    if name in ENCODING:
        text = rng.choice(texts)
        return rng.choice([text] * 20 + [text * 500, text.encode(), bytearray(b"ab"), "a\ud800", None])
    ids = [rng.randrange(vocab_size) for _ in range(rng.randrange(6))]
    return rng.choice([ids] * 20 + [[*ids, -100], [2**40], [1.0], tuple(ids), np.array(ids, int), "ab"])


@pytest.mark.parametrize("name", ENCODING + DECODING)
def test_the_c_gives_what_the_body_gives(name):
    quick, method = getattr(_engine, f"try_{name}"), getattr(Tokenizer, name)
    body = method.__get__(None, Tokenizer)  # like any attribute, that is the Python function's
    taken, by_c = inspect.signature(method).parameters, []
    assert type(body) is not type(method)
    for seed, model in enumerate([odd_model(0, "gpt2"), odd_model(1, "none"), *later_models(0).values()]):
        rng, tok, texts = random.Random(seed), Tokenizer(model), valid_texts(seed, 30, ADDED)
        for _ in range(150):
            argument = random_argument(rng, name, texts, tok.vocab_size)
            chosen = [option for option in OPTIONS if rng.random() < (0.2 if option in taken else 0.01)]
            options = {option: rng.choice(OPTIONS[option]) for option in chosen}
            expected = outcome(comparable(body), tok, argument, **options)
            assert outcome(comparable(method), tok, argument, **options) == expected, (argument, options)
            if expected[0] != "error":
                by_c.append(quick(tok, argument, **options) is not None)
    assert np.mean(by_c) > 0.6


def test_single_tokens_are_found_as_the_bodies_find_them():
    for model in [odd_model(0, "gpt2"), *later_models(0).values()]:
        tok = Tokenizer(model)
        texts = [token.decode(errors="surrogateescape") for token in tok.vocab]
        spellings = [*tok.vocab, *texts, *(text.replace(" ", "▁") for text in texts), *ADDED, None]
        for name, arguments in ("token_id", spellings), ("token_bytes", [*range(-1, tok.vocab_size + 2), 2**40, 1.0]):
            method = getattr(Tokenizer, name)
            for argument in arguments:
                assert outcome(method, tok, argument) == outcome(method.__get__(None, Tokenizer), tok, argument)
        assert _engine.try_token_bytes(tok, _engine.try_token_id(tok, "b")) == b"b"


def test_surrogates_are_replaced_as_a_regex_replaces_them():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices("aé\ud7ff\ud800\udfff\ue000😀\U0001d800", k=rng.randrange(5)))
        assert replace_surrogates(text) == re.sub("[\ud800-\udfff]", "\ufffd", text)


def test_it_passes_for_an_ordinary_method():
    class Shouting(Tokenizer):
        def encode(self, text, **options):
            return super().encode(text.upper(), **options)

    tok = Tokenizer.from_merges([])
    assert Shouting(tok.model).encode("a") == tok.encode(text="A") == [65]
    assert pickle.loads(pickle.dumps(tok.encode))("a") == [97]
    assert inspect.getdoc(tok.encode).startswith("Turn a `str`") and "def encode(" in inspect.getsource(tok.encode)
    with pytest.raises(TypeError, match="too many positional"):
        mock.create_autospec(Tokenizer, instance=True).encode("a", "b")


@pytest.mark.parametrize("name", ["decode", "decode_bytes"])
@pytest.mark.parametrize("container", [list, tuple, np.array])
def test_a_subclass_decodes_in_its_own_way_from_any_container(name, container):
    def shout(self, ids, **options):
        return getattr(Tokenizer, name)(self, ids, **options).upper()

    tok = type("Shouting", (Tokenizer,), {name: shout}).from_merges([])
    assert tok.decode(container([104, 105])) == "HI"
    assert tok.decode_batch([container([104, 105])]) == ["HI"]


def test_a_method_can_be_held_weakly():
    tok = Tokenizer.from_merges([])
    assert weakref.WeakMethod(tok.encode)()("a") == [97]
