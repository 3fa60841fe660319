"""Exports give our ids in the real libraries. `make interop` runs this file again under tokenizers 1.0."""

import random
import sys
import unicodedata
from dataclasses import replace

import pytest
import regex
import tokenizers
from generators import ADDED, NAMED_SPLITS, odd_model, random_unicode, trained_model, valid_texts

from bpe_nbdev import Tokenizer, crosscheck
from bpe_nbdev.core.model import AddedToken, build_model
from bpe_nbdev.core.splitting import PATTERNS

BYTES = [bytes([byte]) for byte in range(256)]
REWRITTEN = hasattr(tokenizers.Tokenizer, "compile")  # version 1.0, with the limits that the manual gives
LETTERS = [(97, 98), (256, 99), (32, 257), (49, 49)]


def assert_passes(tok, texts, engines):
    report = crosscheck(tok, texts, engines)
    assert report.ok, report


def passes_or_is_refused(tok, texts, engine):
    result = crosscheck(tok, texts, [engine]).engines[engine]
    assert result.ok or "the export was refused" in (result.reason or ""), result
    return result.ok


@pytest.mark.parametrize("split", NAMED_SPLITS)
def test_a_trained_tokenizer_keeps_its_ids(split):
    texts = valid_texts(1, 150, ["<s>", "<é>", "<|end of text|>"]) + random_unicode(1, 100)
    tok = Tokenizer.train(texts, 2500, split=split, special_tokens=["<s>", "<é>"])
    assert_passes(tok, texts + valid_texts(2, 50), ["hf", "tiktoken"])


def test_odd_vocabularies_keep_their_ids_or_are_refused(tmp_path):
    passed = 0
    for seed in range(90):
        tok = Tokenizer(odd_model(seed, NAMED_SPLITS[seed % len(NAMED_SPLITS)]))
        texts = valid_texts(seed, 20, [*ADDED, "aab", " "], most=20)
        texts = [regex.sub("é]|\U000323b0", "", text) if REWRITTEN else text for text in texts]
        if passes_or_is_refused(tok, texts, "hf"):
            passed += 1
            tok.export(tmp_path, "hf", overwrite=True)
            assert Tokenizer.load(tmp_path) == tok
    assert passed >= 15


def test_any_merge_list_is_refused_unless_tiktoken_follows_it():
    outcomes = []
    for seed in range(150):
        rng, tokens, merges = random.Random(seed), list(BYTES), {}
        for _ in range(rng.randint(1, 6)):
            left, right = (rng.choice([97, 98, 99, *range(256, len(tokens))]) for _ in "lr")
            if (joined := tokens[left] + tokens[right]) not in tokens:
                tokens.append(joined)
            merges[left, right] = tokens.index(joined)
        model = build_model(tokens, [(*pair, result) for pair, result in merges.items()], whole_pieces=seed % 2 == 0)
        texts = [*tokens[256:], *("".join(rng.choices("abc", k=30)) for _ in range(20))]
        outcomes.append(passes_or_is_refused(Tokenizer(model), texts, "tiktoken"))
    assert 10 < sum(outcomes) < 140


def test_merges_after_special_ids_and_gaps():
    tokens = [*BYTES, b"ab", b"<s>", b"", b"", b"abc", b"", b"</s>"]
    model = build_model(
        tokens, [(97, 98, 256), (256, 99, 260)], split=("gpt2",), added=[AddedToken(257), AddedToken(262)]
    )
    for whole_pieces in False, True:
        assert_passes(Tokenizer(replace(model, whole_pieces=whole_pieces)), ["<s>abc ab</s>"], ["hf", "tiktoken"])


@pytest.mark.parametrize(
    "pattern",
    [
        r"\p{N}{1,3}+|[a-z]+",
        PATTERNS["llama3"][0].replace("{1,3}", "+"),
        r"\w+|\s+$",
        r"[\w']+|\W",
        r"[\w-.]+|[!-\s]+",
        r"^a|[\xe0-\xff]{2}?|\d+\Z",
        r"(?<=a)b+|\s+(?!\S)|\u4e2d|\ \/",
    ],
)
def test_a_custom_pattern_keeps_its_meaning(pattern):
    texts = [text.replace("\U000323b0", "") for text in valid_texts(3, 200)]  # a letter only in newer regex packages
    assert_passes(Tokenizer.train(texts, 900, split=regex.compile(pattern)), texts, ["hf", "tiktoken"])


def test_nfc_is_hugging_faces():
    rng, marks = random.Random(0), "ae\u0301\u0334\u0345\u07fd\u1df6\u0cbc\u212b\u1100\u1161\U00011935\U00011930"
    texts = random_unicode(2, 300) + ["".join(rng.choices(marks, k=12)) for _ in range(200)]
    if REWRITTEN:  # its tables are newer, so only on the older characters do the two versions agree
        texts = ["".join(c for c in text if unicodedata.ucd_3_2_0.category(c) != "Cn") for text in texts]
    assert_passes(Tokenizer(replace(trained_model(0, "qwen2"), nfc=True)), texts, ["hf"])


@pytest.mark.parametrize(
    ("changes", "format", "reason"),
    [
        ({"nfc": True}, "tiktoken", "NFC"),
        ({"nfc": True}, "gguf", "NFC"),
        ({"prefix_space": True}, "hf", "before every piece"),
        ({"prefix_space": True}, "tiktoken", "prefix space"),
        ({"split": ("o200k",)}, "gguf", "no exact match for the split o200k"),
        ({"split": ("superword", "gpt2")}, "tiktoken", "several steps"),
        ({"added": (AddedToken(260, lstrip=True),)}, "tiktoken", "flags"),
        ({"added": (AddedToken(260, rstrip=True),)}, "gguf", "flags"),
        ({"eos_id": 97}, "hf", "EOS token special"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, changes, format, reason):
    model = Tokenizer.from_merges(LETTERS, split="llama3", special_tokens=["<s>"]).model
    with pytest.raises(ValueError, match=reason):
        Tokenizer(replace(model, **changes)).export(tmp_path / "out", format)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("special", "format", "reason"),
    [
        (["abc"], "hf", r"ids \[257, 260\] alike"),
        (["é"], "gguf", "alike"),
        (["<s>", "<s>!"], "tiktoken", "may match either"),
        (["<a|", "|b>"], "gguf", "overlap"),
        (["<|start|>"], "gguf", "always takes"),
        (["<|end|>", "<|call|>", "<|return|>"], "gguf", "plain text can produce"),
        (["</s>", "<|tool_response>"], "gguf", "for plain text"),
    ],
)
def test_special_tokens_that_would_be_misread_are_refused(tmp_path, special, format, reason):
    with pytest.raises(ValueError, match=reason):
        Tokenizer.from_merges(LETTERS, split="gpt2", special_tokens=special).export(tmp_path / "out", format)


@pytest.mark.parametrize("engine", ["hf", "tiktoken"])
def test_the_check_catches_a_wrong_or_broken_export(tmp_path, engine):
    tok, path = Tokenizer.from_merges(LETTERS, split="gpt2"), tmp_path / "export"
    tok.export(path, engine)
    assert crosscheck(tok, ["a 11"], [engine], exported={engine: path}).ok
    Tokenizer.from_merges(LETTERS[:-1], split="gpt2").export(path, engine, overwrite=True)
    difference = crosscheck(tok, ["a 11"], [engine], exported={engine: path}).engines[engine].difference
    assert (difference.expected, difference.found) == ([259], [49, 49])
    (path / "tokenizer.json" if engine == "hf" else path).write_text("broken")
    assert crosscheck(tok, ["a 11"], [engine], exported={engine: path}).engines[engine].status == "failed"


def test_what_was_not_run_has_not_passed(monkeypatch):
    tok = Tokenizer.from_merges(LETTERS, split="gpt2")
    result = crosscheck(tok, [b"\xff", b"ab"], ["hf"]).engines["hf"]
    assert (result.status, result.skipped) == ("passed", 1)
    assert crosscheck(tok, [b"\xff"], ["hf"]).engines["hf"].status == "not checked"
    monkeypatch.setitem(sys.modules, "tiktoken.load", None)
    monkeypatch.setenv("LLAMA_TOKENIZE", "absent")
    report = crosscheck(tok, ["a b"], ["hf", "tiktoken", "llama.cpp"])
    assert [result.status for result in report.engines.values()] == ["passed", "not checked", "not checked"]
    assert not report.ok
    assert "pip install tiktoken" in repr(report)


def test_a_refused_c_export_does_not_stop_the_other_engines():
    with pytest.warns(UserWarning, match="runs in Python"):
        tok = Tokenizer.from_merges(LETTERS, split=regex.compile("[ab]{40}a"))
    report = crosscheck(tok, ["abc 11"], ["c", "hf"])
    assert [result.status for result in report.engines.values()] == ["not checked", "passed"]
    assert "no table" in report.engines["c"].reason
    assert not report.ok


@pytest.mark.parametrize("change", ["extend", "prune", "truncate", "superword"])
def test_a_changed_tokenizer_keeps_its_ids(change):
    texts, more = valid_texts(6, 100, ["<s>"]), valid_texts(7, 100, ["<s>"])
    tok = Tokenizer.train(texts, 700, special_tokens=["<s>"], superword_after=500 if change == "superword" else None)
    if change == "extend":
        tok = tok.extend(more, 900)
    elif change != "superword":
        tok, _ = tok.prune(more, 500) if change == "prune" else tok.truncate(500)
    assert_passes(tok, texts + more, ["hf"])
    passes_or_is_refused(tok, texts + more, "tiktoken")


def test_the_post_processor_follows_renumbered_ids(tmp_path):
    tok = Tokenizer.train(valid_texts(6, 50), 400, bos_token="<s>")
    Tokenizer(replace(tok.model, metadata='{"adds_bos": true}')).export(tmp_path / "before", "hf")
    smaller, _ = Tokenizer.load(tmp_path / "before").truncate(300)
    smaller.export(tmp_path / "after", "hf")
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "after" / "tokenizer.json"))
    assert (
        list((theirs.compile() if REWRITTEN else theirs).encode("a").ids) == smaller.encode("a", bos=True) == [299, 97]
    )
