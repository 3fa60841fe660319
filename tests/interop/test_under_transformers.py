"""A sped-up tokenizer of transformers gives what the stock one gives, and does it on our engine."""

import copy
import inspect
import json
import multiprocessing
import pickle
import random
import shutil
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from conftest import VOCABULARIES
from generators import UNSTABLE, random_unicode, valid_texts
from outcomes import described, outcome
from tokenizers import AddedToken, decoders, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer, LlamaTokenizer, PreTrainedTokenizerFast

from bpe_nbdev import Tokenizer
from bpe_nbdev.drop_in import (
    for_transformers,
    patch_transformers,
    snapshots,
    speed_up,
    unpatch_transformers,
    why_not_sped_up,
    without_speed_up,
)

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = (
    "{{ bos_token or '' }}{% for m in messages %}{{ m.role }}:\n{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content }}{{ eos_token }}{% endgeneration %}"
    "{% else %}{{ m.content }}\n{% endif %}{% endfor %}"
)
PROSE = inspect.getdoc(random).split("\n") + ["Привет, мир! 中文 かな 😀 café", " x", "", "It's 12345 o'clock.\r\n"]


def exported(file):
    with warnings.catch_warnings(action="ignore"):
        return without_speed_up(Tokenizer.load(VOCABULARIES / file).to_transformers())


def mistral():
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(VOCABULARIES / "mistral-v1.model", Path(folder, "tokenizer.model"))
        return LlamaTokenizer.from_pretrained(folder, add_bos_token=True)


LOADERS = {
    "gpt2": lambda: AutoTokenizer.from_pretrained("openai-community/gpt2"),
    "roberta": lambda: AutoTokenizer.from_pretrained("FacebookAI/roberta-base"),
    "bart, prefix space": lambda: AutoTokenizer.from_pretrained("facebook/bart-large-cnn", add_prefix_space=True),
    "smollm": lambda: AutoTokenizer.from_pretrained(SMOLLM),
    "whisper": lambda: AutoTokenizer.from_pretrained("openai/whisper-tiny"),
    "deepseek": lambda: PreTrainedTokenizerFast(
        tokenizer_file=str(VOCABULARIES / "deepseek-v4.json"), eos_token="<｜end▁of▁sentence｜>"
    ),
    "qwen2": lambda: exported("ggml-vocab-qwen2.gguf"),
    "llama3": lambda: exported("llama3.model"),
    "mistral": mistral,
    "llama2": lambda: exported("ggml-vocab-llama-spm.gguf"),
    "phi3": lambda: exported("ggml-vocab-phi-3.gguf"),
}


@pytest.fixture
def library_calls(monkeypatch):
    """A list that grows whenever the library's engine encodes or decodes anything."""
    calls = []

    def spy_on(name):
        method = getattr(tokenizers.Tokenizer, name)

        def spy(backend, data, *args, **options):
            calls.extend([name] * bool(data))
            return method(backend, data, *args, **options)

        monkeypatch.setattr(tokenizers.Tokenizer, name, spy)

    spy_on("encode_batch")
    spy_on("decode")
    return calls


class Draws:
    """Draws calls at random. Most are ordinary, and some are wrong."""

    def __init__(self, seed, tokenizer):
        self.rng = random.Random(seed)
        added = list(tokenizer.get_added_vocab())
        self.added = self.rng.sample(added, min(len(added), 4)) + added[-1:]
        self.texts = valid_texts(seed, 60, self.added + UNSTABLE, 20) + random_unicode(seed, 10) + PROSE
        self.texts += [
            self.rng.choice(["", " "]).join(self.rng.choices(PROSE + self.added * 4, k=3)) for _ in range(40)
        ]
        self.texts += ["\n".join(PROSE), "-" * 600 + " the end", " ".join(self.texts[:20])]
        self.rows = tokenizer(self.texts).input_ids
        self.size = len(tokenizer)

    def one(self, *choices):
        return self.rng.choice(choices)

    def options(self, chance, **choices):
        return {name: self.one(*values) for name, values in choices.items() if self.rng.random() < chance}

    def text(self):
        return self.one(*self.texts) if self.rng.random() < 0.99 else self.one("\ud800", b"ab", None, 3, np.str_("a b"))

    def batch(self):
        return self.one(list, list, tuple)(self.text() for _ in range(self.one(0, 1, 2, 3, 8, 9, 12, 20)))

    def shaping(self):
        return self.options(
            self.one(0, 0.3, 0.7),
            padding=[True, True, "longest", "max_length", False],
            truncation=[True, True, "only_first", False],
            max_length=[1, 2, 3, 8, 16, 16, 40, 200],
            return_tensors=["np", "pt", None],
        )

    def encoding_options(self):
        usual = self.options(
            self.one(0, 0.25),
            pad_to_multiple_of=[1, 8, 0],
            padding_side=["left", "right"],
            split_special_tokens=[True, False],
            **dict.fromkeys(["return_token_type_ids", "return_attention_mask", "return_length"], [True, False]),
            **dict.fromkeys(["return_special_tokens_mask", "return_offsets_mapping"], [True]),
        )
        rare = self.options(
            0.008,
            text_pair=["a pair", ""],
            text_target=["a target"],
            stride=[1, 100],
            is_split_into_words=[True],
            return_overflowing_tokens=[True],
            truncation=["only_second", "nonsense"],
            max_length=[0, -1, np.int64(4), 4.0],
            padding_side=["middle"],
            return_tensors=["tf"],
            add_special_tokens=[None, 1],
            no_such_option=[1],
        )
        return self.shaping() | usual | self.options(0.3, add_special_tokens=[True, False]) | rare

    def ids(self):
        if self.rng.random() < 0.8:
            return list(self.one(*self.rows))
        odd = self.one([], [], [], [self.size + 5], [-100], [2**40], [1.0])
        return [self.rng.randrange(self.one(400, self.size)) for _ in range(self.one(0, 1, 5))] + odd

    def decoding_options(self):
        return self.options(0.4, skip_special_tokens=[True, False], clean_up_tokenization_spaces=[True, False, None])

    def call(self):
        """The kind of call, a method's name, its argument and its options."""
        kind = self.one("text", "batch", "batch", "offsets", "encode", "tokenize", "decode", "batch_decode", "chat")
        if kind in ("text", "batch"):
            return kind, "__call__", getattr(self, kind)(), self.encoding_options()
        if kind == "offsets":
            return kind, "__call__", self.text(), self.shaping() | {"return_offsets_mapping": True}
        if kind == "encode":
            return kind, kind, self.text(), self.encoding_options()
        if kind == "tokenize":
            return kind, kind, self.text(), self.options(0.1, add_special_tokens=[True], split_special_tokens=[True])
        if kind == "decode":
            return kind, kind, self.one(list, list, list, np.array, torch.tensor)(self.ids()), self.decoding_options()
        if kind == "batch_decode":
            rows = [self.ids() for _ in range(self.one(0, 1, 2, 2, 3))]
            square = [row[: min(map(len, rows))] for row in rows]
            return kind, kind, self.one(rows, rows, np.array(square), torch.tensor(square)), self.decoding_options()
        chats = [[{"role": role, "content": self.one(*self.texts)} for role in ("user", "assistant")] for _ in "ab"]
        options = self.shaping() | {"chat_template": TEMPLATE, "return_assistant_tokens_mask": self.one(True, False)}
        return kind, "apply_chat_template", self.one(chats, chats[0], chats[0]), options

    def attributes(self):
        return self.options(
            0.05,
            padding_side=["left", "right"],
            truncation_side=["left", "right"],
            split_special_tokens=[True, False, False, False],
            model_max_length=[24, 64],
            model_input_names=[["input_ids"], ["input_ids", "token_type_ids", "attention_mask"]],
        )


def settings_of(tokenizer):
    backend = tokenizer.backend_tokenizer
    return backend.truncation, backend.padding, backend.encode_special_tokens, tokenizer.deprecation_warnings


def compare(stock, fast, seed, count, library_calls):
    """Check random calls, and return the share of each kind that succeeded without the library's engine."""
    draws, made, ours = Draws(seed, stock), Counter(), Counter()
    fast(draws.texts)
    for _ in range(count):
        for name, value in draws.attributes().items():
            setattr(stock, name, value)
            setattr(fast, name, value)
        kind, method, argument, options = draws.call()
        expected = outcome(getattr(stock, method), argument, **options)
        library_calls.clear()
        assert outcome(getattr(fast, method), argument, **options) == expected, (method, argument, options)
        assert settings_of(fast) == settings_of(stock), (method, argument, options)
        if expected[0] != "error":
            made[kind] += 1
            ours[kind] += not library_calls
            if method == "__call__" and draws.rng.random() < 0.3:
                assert described(fast(argument, **options).encodings) == described(stock(argument, **options).encodings)
    return {kind: ours[kind] / made[kind] for kind in made}


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@pytest.mark.parametrize("seed, name", list(enumerate(LOADERS)))
def test_random_calls_give_what_stock_gives_and_reach_our_engine(seed, name, library_calls):
    stock = LOADERS[name]()
    stock.pad_token = stock.pad_token or stock.eos_token
    stock.model_max_length = 64
    fast = speed_up(stock)
    assert isinstance(fast, type(stock)) and repr(fast) == repr(stock) and why_not_sped_up(fast) is None
    shares = compare(stock, fast, seed, 1000, library_calls)
    assert len(shares) == 8 and min(shares.values()) > 0.7, shares


@cache
def _small():
    tok = Tokenizer.train(inspect.getsource(random), 700, split="gpt2", eos_token="<|end|>", pad_token="<|pad|>")
    return without_speed_up(tok.to_transformers())


@pytest.fixture
def pair():
    """A small stock tokenizer, and a sped-up copy that has been used."""
    stock = copy.deepcopy(_small())
    stock.model_max_length = 64
    fast = speed_up(stock)
    fast.decode(fast("warm").input_ids)
    return stock, fast


def with_fewer_merges(backend):
    model = json.loads(backend.to_str())["model"]
    backend.model = models.BPE(model["vocab"], [tuple(merge) for merge in model["merges"][:100]])


def in_sequence(tokenizer, backend):
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)])
    tokenizer("used in between")
    backend.pre_tokenizer[0] = pre_tokenizers.Punctuation()


class Shout:
    def normalize(self, text):
        text.uppercase()


CHANGES = {  # each with whether our engine still runs it
    "add_tokens": (lambda t, b: t.add_tokens(["ando", "é", "Ġx", " two words", "\n\n"]), None),
    "plain tokens": (lambda t, b: t.add_tokens(["random ", "<new>", "café"]), True),
    "flags": (lambda t, b: t.add_tokens([AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True)]), True),
    "flags of an old token": (lambda t, b: b.add_special_tokens([AddedToken("<|end|>", lstrip=True)]), True),
    "no longer special": (lambda t, b: b.add_tokens([AddedToken("<|end|>", special=False)]), None),
    "special": (lambda t, b: t.add_special_tokens({"pad_token": "[PAD]"}), True),
    "add_eos_token": (lambda t, b: setattr(t, "add_eos_token", True), True),
    "normalizer": (lambda t, b: setattr(b, "normalizer", normalizers.NFKC()), True),
    "odd normalizer": (lambda t, b: setattr(b, "normalizer", normalizers.BertNormalizer()), False),
    "python step": (lambda t, b: setattr(b, "normalizer", normalizers.Normalizer.custom(Shout())), False),
    "a step's setting": (lambda t, b: setattr(b.pre_tokenizer, "add_prefix_space", True), True),
    "a step in a sequence": (in_sequence, True),
    "trimming": (lambda t, b: setattr(b, "post_processor", processors.ByteLevel(trim_offsets=True)), True),
    "types": (lambda t, b: setattr(b, "post_processor", TYPED), True),
    "repeating": (lambda t, b: setattr(b, "post_processor", processors.TemplateProcessing("$A $A")), False),
    "decoder": (lambda t, b: setattr(b, "decoder", decoders.Fuse()), True),
    "model": (lambda t, b: with_fewer_merges(b), True),
    "the model's setting": (lambda t, b: setattr(b.model, "dropout", 1.0), False),
    "saved truncation": (lambda t, b: b.enable_truncation(3), True),
    "backend": (lambda t, b: setattr(t, "_tokenizer", LOADERS["gpt2"]().backend_tokenizer), True),
}
TYPED = processors.TemplateProcessing("<|end|>:2 <|end|> $A:1 <|end|>:3", "$A $B:1", [("<|end|>", 699)])


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@pytest.mark.parametrize("seed, name", list(enumerate(CHANGES)))
def test_it_stays_right_after_any_change(pair, seed, name, library_calls):
    stock, fast = pair
    change, still_ours = CHANGES[name]
    text = "a random café <new> <|end|> 123"
    before = [tokenizer(text) for tokenizer in pair]
    for tokenizer in pair:
        change(tokenizer, tokenizer.backend_tokenizer)
    assert described(before[1].encodings) == described(before[0].encodings)
    assert outcome(fast, text) == outcome(stock, text)
    shares = compare(stock, fast, seed, 200, library_calls)
    if still_ours is not None:
        assert (why_not_sped_up(fast) is None) == (shares["text"] > 0) == still_ours


BETWEEN_CALLS = [
    lambda t: None,
    lambda t: setattr(t, "padding_side", "left"),
    lambda t: setattr(t, "truncation_side", "left"),
    lambda t: setattr(t, "pad_token", "a"),
    lambda t: setattr(t, "_pad_token_type_id", 3),
    lambda t: t.model_input_names.append("token_type_ids"),
    lambda t: setattr(t, "model_max_length", 5),
    lambda t: t.backend_tokenizer.enable_truncation(2),
    lambda t: t.backend_tokenizer.enable_padding(length=9),
    lambda t: setattr(t.backend_tokenizer, "encode_special_tokens", True),
    lambda t: setattr(t, "split_special_tokens", True),
]


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
def test_a_repeated_call_follows_what_was_changed_in_between(pair):
    draws = Draws(0, pair[0])
    pair[1](draws.texts)  # as the draws did, which warns
    for _ in range(60):
        for tokenizer in pair:
            tokenizer.padding_side = tokenizer.truncation_side = "right"
            tokenizer.pad_token, tokenizer._pad_token_type_id = "<|end|>", 0
            tokenizer.model_input_names = ["input_ids", "attention_mask"]
            tokenizer.model_max_length, tokenizer.split_special_tokens = 64, False
        options = draws.encoding_options()
        for change in draws.rng.sample(BETWEEN_CALLS, len(BETWEEN_CALLS)):
            for tokenizer in pair:
                change(tokenizer)
            for text in draws.text(), ["a random <|end|> text of some length", ""]:
                assert outcome(pair[1], text, **options) == outcome(pair[0], text, **options), (text, options)
                assert settings_of(pair[1]) == settings_of(pair[0])


def test_a_plan_is_not_used_for_equal_options_of_another_type_and_hides_no_warning(pair):
    for good, bad in (
        ({"add_special_tokens": True}, {"add_special_tokens": 1}),
        ({"max_length": 4}, {"max_length": 4.0}),
    ):
        for options in good, good, bad, {"max_length": [4]}:
            assert outcome(pair[1], "a text", **options) == outcome(pair[0], "a text", **options)
    for _ in range(3):
        with pytest.warns(UserWarning, match="`max_length` is ignored"):
            pair[1]("a text", padding=True, max_length=4)


@pytest.mark.parametrize("tensors", [None, "np"])
def test_a_truncated_batch_that_is_large_enough_for_threads(pair, tensors, library_calls):
    rng = random.Random(0)
    texts = [" ".join(rng.choices(PROSE, k=rng.randrange(30))) for _ in range(2200)]
    options = {"padding": True, "truncation": True, "max_length": 128, "return_tensors": tensors}
    ours = outcome(pair[1], texts, **options)
    assert not library_calls and ours == outcome(pair[0], texts, **options)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.*deprecated")
def test_tensors_are_made_as_pytorch_has_been_told_to(pair):
    stock, fast = pair

    def ids(tokenizer):
        return tokenizer("a random text", return_tensors="pt").input_ids

    assert ids(fast).resize_(99).shape == ids(stock).resize_(99).shape
    with torch.device("meta"):
        assert ids(fast).device == ids(stock).device == torch.device("meta")
    with torch._subclasses.FakeTensorMode():
        assert type(ids(fast)) is type(ids(stock)) is not torch.Tensor
    traced = torch.jit.trace(lambda zero: zero + ids(fast), torch.tensor(0), check_trace=False)
    assert traced(torch.tensor(0)).tolist() == ids(stock).tolist()


def test_a_loop_that_adds_tokens_does_not_build_each_time(pair, monkeypatch, library_calls):
    stock, fast = pair
    builds, build = [], snapshots.model_in
    monkeypatch.setattr(snapshots, "model_in", lambda description: builds.append(1) or build(description))
    for word in map("word{}".format, range(50)):
        assert fast.add_tokens([word]) == stock.add_tokens([word])
        assert fast.tokenize(f"a {word}") == stock.tokenize(f"a {word}")
    assert len(builds) < 4
    library_calls.clear()
    ids = fast(["a word7 " * 1000] * 200).input_ids
    assert "encode_batch" not in library_calls and ids[0] == stock("a word7 " * 1000).input_ids


def test_a_token_that_was_special_before_the_copy_is_still_skipped(pair):
    stock, _ = pair
    stock.backend_tokenizer.add_tokens([AddedToken("<|end|>", special=False)])
    ids = stock("a<|end|>").input_ids
    assert speed_up(stock).decode(ids, skip_special_tokens=True) == stock.decode(ids, skip_special_tokens=True)


def test_the_original_is_left_alone(pair):
    stock, fast = pair
    fast.add_tokens(["<new>"])
    assert len(fast) == len(stock) + 1 and speed_up(fast) is fast
    assert "speed_up" in why_not_sped_up(stock) and type(without_speed_up(fast)) is type(stock)
    for name in "__call__", "apply_chat_template", "decode":
        assert inspect.signature(getattr(fast, name)) == inspect.signature(getattr(stock, name))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies_and_pickles_stay_fast_and_so_do_their_results(pair, clone, library_calls):
    stock, fast = pair
    expected, twin = stock(PROSE, padding=True), clone(fast)
    library_calls.clear()
    result = twin(PROSE, padding=True)
    assert result == expected and not library_calls and isinstance(twin, type(stock))
    assert described(clone(result).encodings) == described(clone(expected).encodings)
    assert described(result[1:3]) == described(expected[1:3]) and result.n_sequences == 1 and result.is_fast


def test_a_subclass_of_a_sped_up_class_works_as_vllm_makes_one(pair):
    stock, fast = pair
    cached = copy.copy(fast)
    cached.__class__ = type("Cached", (type(fast),), {"__len__": lambda self: 7})
    assert len(copy.deepcopy(cached)) == 7 and cached(PROSE) == stock(PROSE)


def _in_worker(tokenizer):
    return tokenizer(PROSE * 300).input_ids, why_not_sped_up(tokenizer)


def test_forks_and_threads(pair):
    stock, fast = pair
    assert fast(PROSE * 300) == stock(PROSE * 300)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(_in_worker, [fast]) == (stock(PROSE * 300).input_ids, None)

    def encoded(tokenizer, length):
        result = tokenizer(PROSE, truncation=True, padding="max_length", max_length=length, return_tensors="np")
        return described(result), result.word_ids(0)

    lengths, unused = list(range(1, 40)) * 5, copy.deepcopy(fast)
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda length: encoded(unused, length), lengths))
    assert results == [encoded(stock, length) for length in lengths]


@pytest.mark.parametrize("name", ["roberta", "mistral"])
def test_it_saves_the_same_files(tmp_path, name):
    stock = LOADERS[name]()
    saved = []
    for tokenizer in speed_up(stock), stock:
        tokenizer("some text", truncation=True, max_length=5)
        files = tokenizer.save_pretrained(tmp_path / str(len(saved)))
        saved.append({Path(file).name: Path(file).read_bytes() for file in files})
    assert saved[0] == saved[1]
    again = type(speed_up(stock)).from_pretrained(tmp_path / "0")
    assert again(PROSE) == stock(PROSE) and why_not_sped_up(again) is None


def test_what_we_cannot_run_works_unchanged_and_says_why():
    bert = AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
    assert speed_up(bert) is bert and "WordPiece" in why_not_sped_up(bert)
    python = transformers.ByT5Tokenizer()
    assert speed_up(python) is python and "does not run on the tokenizers library" in why_not_sped_up(python)


def test_an_unknown_layout_falls_back(pair, monkeypatch):
    stock, _ = pair
    monkeypatch.setattr(PreTrainedTokenizerFast, "_decode", lambda self, token_ids, new_option: "")
    monkeypatch.setattr(for_transformers, "_unknown_layout", for_transformers._unknown_layout.__wrapped__)
    assert speed_up(stock) is stock and "private methods" in why_not_sped_up(stock)


def test_the_patch_reaches_what_is_loaded_under_it_and_no_oracle(library_calls):
    earlier = LOADERS["gpt2"]()
    patch_transformers()
    patch_transformers()
    try:
        during, bert = LOADERS["gpt2"](), AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
        ids = during("Hello world").input_ids
        assert not library_calls and type(bert) is transformers.BertTokenizer
        for oracle in earlier, without_speed_up(during):
            library_calls.clear()
            assert oracle("Hello world").input_ids == ids and library_calls
    finally:
        unpatch_transformers()
    assert type(LOADERS["gpt2"]()) is type(earlier) and why_not_sped_up(during) is None


@pytest.mark.parametrize("name", ["smollm", "roberta", "mistral"])
def test_from_object_gives_the_objects_ids_and_roles(name):
    theirs = LOADERS[name]()
    theirs.add_tokens(["<new>"])
    theirs("an earlier call", truncation=True, max_length=3)
    tok, texts = Tokenizer.from_object(theirs), [*PROSE, f"a<new> b{theirs.eos_token}c 12"]
    assert tok.encode_batch(texts, allowed_special="all").tolist() == theirs(texts, add_special_tokens=False).input_ids
    assert (tok.eos_id, tok.chat_template) == (theirs.eos_token_id, theirs.chat_template)
    back = tok.to_transformers()
    assert back(texts).input_ids == theirs(texts).input_ids and why_not_sped_up(back) is None
