"""Our engine under tiktoken and under a backend of transformers. tests/interop has transformers itself."""

import copy
import inspect
import json
import multiprocessing
import pickle
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import sentencepiece
import tiktoken
import tokenizers
from generators import ADDED, UNSTABLE, later_models, odd_model, random_unicode, trained_model, valid_texts
from outcomes import outcome
from tokenizers import processors

from bpe_nbdev import Tokenizer, crosscheck
from bpe_nbdev.drop_in import (
    for_tiktoken,
    patch_tiktoken,
    speed_up,
    unpatch_tiktoken,
    why_not_sped_up,
    without_speed_up,
)
from bpe_nbdev.drop_in.calls import Call
from bpe_nbdev.drop_in.following import follower_of
from bpe_nbdev.drop_in.rows import Settings
from bpe_nbdev.formats.hf import tokenizer_json

TOK = Tokenizer.train(inspect.getsource(random), 600, split="cl100k", special_tokens=["<|endoftext|>", "<|a|>"])
RANKS = {token: rank for rank, token in enumerate(TOK.vocab[:598])}
SPECIAL = {"<|endoftext|>": 598, "<|a|>": 610}
CL100K = without_speed_up(TOK.to_tiktoken())._pat_str


def encoding(pattern=CL100K, special=SPECIAL, ranks=RANKS, kind=tiktoken.Encoding):
    return kind("test", pat_str=pattern, mergeable_ranks=dict(ranks), special_tokens=dict(special))


class CountingCore:
    """tiktoken's own core, which counts what it is asked."""

    def __init__(self, core):
        self.core, self.calls = core, 0

    def __getattr__(self, name):
        self.calls += 1
        return getattr(self.core, name)


def random_call(rng, texts, special):
    def text():
        return rng.choice(texts if rng.random() < 0.97 else ["a\ud83d\ude00\ud800", b"ab", None])

    def ids():
        row = [rng.randrange(599) for _ in range(rng.randrange(6))]
        return rng.choice([row] * 12 + [[*row, 610], [605], [-1], [2**40], [1.0], tuple(row), np.array(row), "ab"])

    sets = [set(), set(special[:1]), frozenset(special), "all", "all", ()]
    choices = {"allowed_special": [*sets, {"<|no|>"}, special], "disallowed_special": [*sets, (), (), {"a"}]}
    options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.5}
    threads = rng.choice([{}] * 8 + [{"num_threads": 1}, {"num_threads": 0}])
    errors = rng.choice([{}, {}, {"errors": "strict"}, {"errors": "ignore"}])
    size = range(rng.randrange(4))
    return rng.choice(
        [
            ("encode", text(), options),
            ("encode_to_numpy", text(), options),
            ("encode_ordinary", text(), {}),
            ("encode_batch", [text() for _ in size], options | threads),
            ("encode_ordinary_batch", [text() for _ in size], threads),
            ("decode", ids(), errors),
            ("decode_bytes", ids(), {}),
            ("decode_batch", [ids() for _ in size], errors | threads),
            ("decode_bytes_batch", [ids() for _ in size], threads),
            rng.choice([("decode_with_offsets", ids(), {}), ("encode_single_token", text(), {})]),
        ]
    )


ENCODINGS = {  # each with a part of the reason why we cannot run it
    "cl100k": ({}, None),
    "a custom pattern": ({"pattern": r"\p{L}+|\p{N}{1,2}|[^\p{L}\p{N}]"}, None),
    "no special tokens": ({"special": {}}, None),
    "unlike special tokens": ({"special": {"<s>": 598, "[é]": 610}}, None),
    "a shared id": ({"special": SPECIAL | {"<|b|>": 610}}, None),
    "shuffled ranks": ({"ranks": dict(zip(RANKS, random.Random(0).sample(range(598), 598), strict=True))}, None),
    "a pattern that drops text": ({"pattern": r"\p{L}+|\s"}, "unmatched"),
    "a pattern with $": ({"pattern": r"\p{L}+$|[\s\S]"}, "$"),
    "a pattern that we read otherwise": ({"pattern": r"(?i)ab|[\s\S]"}, "differently"),
}


@pytest.mark.parametrize("seed, name", list(enumerate(ENCODINGS)))
def test_random_calls_give_what_tiktoken_gives_and_reach_our_engine(seed, name):
    parts, reason = ENCODINGS[name]
    stock, rng = encoding(**parts), random.Random(seed)
    fast, special = speed_up(stock), list(stock._special_tokens)
    assert isinstance(fast, tiktoken.Encoding) and repr(fast) == repr(stock)
    assert why_not_sped_up(fast) is None if reason is None else reason in why_not_sped_up(fast)
    theirs = fast._core_bpe.stock = CountingCore(fast._core_bpe.stock)
    texts = valid_texts(seed, 40, special, 20) + valid_texts(seed, 40, ["<|"], 20) + random_unicode(seed, 20)
    by_us = []
    for _ in range(800):
        method, argument, options = random_call(rng, texts, special)
        expected, before = outcome(getattr(stock, method), argument, **options), theirs.calls
        assert outcome(getattr(fast, method), argument, **options) == expected, (method, argument, options)
        if expected[0] != "error":
            by_us.append(theirs.calls == before)
    assert np.mean(by_us) > 0.75 if reason is None else np.mean(by_us) < 0.25


def test_a_large_batch():
    texts = inspect.getsource(random).split("\n\n") * 10
    assert speed_up(encoding()).encode_batch(texts) == encoding().encode_batch(texts)


def test_an_encoding_whose_parts_were_changed_gives_what_its_core_gives():
    for change in lambda e: e._mergeable_ranks.popitem(), lambda e: e._special_tokens.update({"<|new|>": 620}):
        stock = encoding()
        change(stock)
        fast, text = speed_up(stock), inspect.getsource(random) + "<|new|>"
        assert fast.encode(text, allowed_special="all") == stock.encode(text, allowed_special="all")
        assert "changed" in why_not_sped_up(fast)


def test_a_subclass_keeps_its_own_methods():
    class Shouting(tiktoken.Encoding):
        def encode(self, text, **options):
            return super().encode(text.upper(), **options)

    fast = speed_up(encoding(kind=Shouting))
    assert type(fast) is Shouting and why_not_sped_up(fast) is None
    assert fast.encode_batch(["the"]) == [encoding().encode("THE")]


def test_copies_and_workers_stay_fast_and_a_pickle_loads_without_us():
    fast = speed_up(encoding())
    assert why_not_sped_up(copy.copy(fast)) is why_not_sped_up(copy.deepcopy(fast)) is None
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(why_not_sped_up, [fast]) is None
    program = "import pickle, sys; sys.modules['bpe_nbdev'] = None; print(pickle.load(sys.stdin.buffer).encode('if'))"
    printed = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(fast), capture_output=True).stdout
    assert json.loads(printed) == fast.encode("if")


@pytest.fixture
def patched(monkeypatch):
    monkeypatch.setitem(tiktoken.registry.ENCODINGS, "test", encoding())
    patch_tiktoken()
    yield
    unpatch_tiktoken()


def test_the_patch_and_its_undoing(patched):
    patch_tiktoken()
    loaded = [tiktoken.get_encoding("test"), encoding(), pickle.loads(pickle.dumps(encoding()))]
    loaded.append(pickle.loads(pickle.dumps(loaded[0])))
    assert [why_not_sped_up(one) for one in loaded] == [None] * 4
    unpatch_tiktoken()
    assert type(tiktoken.get_encoding("test")) is type(encoding()) is tiktoken.Encoding
    assert "patch_tiktoken" in why_not_sped_up(tiktoken.get_encoding("test")) and not why_not_sped_up(loaded[0])


def test_the_cross_check_and_oracles_run_tiktokens_own_engine_under_the_patch(patched, monkeypatch):
    monkeypatch.setattr(for_tiktoken.Core, "_ids", lambda *_: [0])
    monkeypatch.setattr(for_tiktoken.Core, "decode_bytes", lambda *_: b"")
    assert encoding().encode("the end") == TOK.to_tiktoken().encode("the end") == [0]
    assert without_speed_up(TOK.to_tiktoken()).encode("the end") == TOK.encode("the end")
    assert crosscheck(TOK, ["the end<|a|>"], ["tiktoken"]).engines["tiktoken"].ok


def test_the_cross_check_fails_a_file_that_truncates(tmp_path):
    TOK.export(tmp_path, "hf")
    path, texts = str(tmp_path / "tokenizer.json"), ["the cat sat on the mat"]
    assert crosscheck(TOK, texts, ["hf"], exported={"hf": tmp_path}).engines["hf"].ok
    backend = tokenizers.Tokenizer.from_file(path)
    backend.enable_truncation(2)
    backend.save(path)
    assert not crosscheck(TOK, texts, ["hf"], exported={"hf": tmp_path}).engines["hf"].ok


def test_importing_us_imports_neither_library():
    program = (
        "import sys, bpe_nbdev.drop_in; sys.exit(bool({'tiktoken', 'transformers', 'tokenizers'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


PROCESSORS = [
    None,
    processors.ByteLevel(trim_offsets=True, add_prefix_space=False),
    processors.RobertaProcessing(("</s>", 2), ("<s>", 0), trim_offsets=True, add_prefix_space=True),
]


def backends(seed):
    models = [odd_model(seed, "gpt2"), odd_model(seed + 100, "llama3"), *later_models(seed).values()]
    for model in [*models, replace(trained_model(seed, "gpt2"), prefix_space=True)]:
        try:
            backend = tokenizers.Tokenizer.from_str(tokenizer_json(model)[0].decode())
        except ValueError:  # the format cannot hold it
            continue
        backend.post_processor = random.Random(seed).choice(PROCESSORS)
        yield backend


def test_offsets_tokens_and_decoding_are_the_librarys_for_made_up_vocabularies():
    found = []
    for seed in range(8):
        rng, texts = random.Random(seed), valid_texts(seed, 40, ADDED + UNSTABLE, 6) + valid_texts(seed, 40, ADDED, 12)
        for backend in backends(seed):
            if (stand_in := follower_of(backend).stand_in) is None:
                continue
            truncation = rng.choice([None, {"max_length": 6, "direction": "left"}])
            settings = Settings(rng.random() < 0.5, rng.random() < 0.3, truncation)
            settings.apply_to(backend)
            for text, theirs in zip(texts, backend.encode_batch(texts, False, settings[0]), strict=True):
                call = Call(stand_in, [text], stand_in.layout(settings))
                assert call.columns(["input_ids"], True) == {
                    "input_ids": [theirs.ids],
                    "offset_mapping": [theirs.offsets],
                }
                assert call.tokens() in (None, [theirs.tokens])
                assert follower_of(backend).decoder(backend).text(theirs.ids, True) in (
                    None,
                    backend.decode(theirs.ids),
                )
                found.append(stand_in.offsets.find(text, call._whole_rows()[0], 0, 0) is not None)
    assert len(found) > 3000 and np.mean(found) > 0.6


def test_from_object(tmp_path):
    texts = valid_texts(0, 50, list(SPECIAL))
    theirs = encoding()
    expected = theirs.encode_batch(texts, allowed_special="all")
    for one in theirs, speed_up(theirs):
        assert Tokenizer.from_object(one).encode_batch(texts, allowed_special="all").tolist() == expected

    backend = tokenizers.Tokenizer.from_str(tokenizer_json(TOK.model)[0].decode())
    backend.add_tokens(["the"])
    expected = [row.ids for row in backend.encode_batch(texts)]
    assert Tokenizer.from_object(backend).encode_batch(texts, allowed_special="all").tolist() == expected

    Tokenizer(later_models(0)["sentencepiece"]).export(tmp_path / "spm.model", "sentencepiece")
    processor = sentencepiece.SentencePieceProcessor(str(tmp_path / "spm.model"))
    assert Tokenizer.from_object(processor).encode_batch(texts).tolist() == processor.encode(texts)


def test_from_object_refuses_what_would_give_other_ids():
    with pytest.raises(ValueError, match="tiktoken drops"):
        Tokenizer.from_object(encoding(r"\p{L}+"))
    with pytest.raises(ValueError, match="share the id 610"):
        Tokenizer.from_object(encoding(special=SPECIAL | {"<|b|>": 610}))
    with pytest.raises(ValueError, match="^this is a WordPiece"):
        Tokenizer.from_object(tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0})))
    with pytest.raises(TypeError, match="Tokenizer.load"):
        Tokenizer.from_object("tokenizer.json")
