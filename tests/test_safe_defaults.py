"""Saving loses no file, equal tokenizers give equal ids, and a pattern's work has a limit."""

import heapq
import random
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import regex
from shard_tools import contents

from bpe_nbdev import (
    CharTokenizer,
    OpTokenizer,
    PieceCounts,
    SimpleVocab,
    Split,
    TokenDataset,
    Tokenizer,
    WikiDataset,
    write_shards,
)
from bpe_nbdev.cli import main
from bpe_nbdev.data.sentence_piece import SentencePiece

TEXT = "the cat sat on the mat, and a+b=7"
TOK = Tokenizer.train(TEXT, 262, special_tokens=["<s>", "<|endoftext|>"], bos_token="<s>")
SAVERS = {
    "bpe": lambda path: TOK.save(path),
    "counts": lambda path: PieceCounts.from_corpus(TEXT).save(path),
    "words": lambda path: SimpleVocab.build([TEXT]).save(path),
    "characters": lambda path: CharTokenizer.build([TEXT]).save(path),
    "sentencepiece": lambda path: SentencePiece.train([TEXT], 280).save(path),
}
WRITERS = SAVERS | {
    "operators": lambda path: OpTokenizer.build([TEXT]).save_pretrained(path),
    "hf": lambda path: TOK.export(path, "hf"),
    "gguf": lambda path: TOK.export(path, "gguf"),
    "c": lambda path: TOK.export(path, "c"),
    "shards": lambda path: write_shards(TOK, [TEXT], path),
    "wiki": lambda path: WikiDataset(Path(__file__), 4, tokenizer=TOK, shard_dir=path).tokens_ds(),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_a_save_replaces_its_own_kind_and_no_other(kind, tmp_path):
    for other, save in (SAVERS | {"text": lambda path: path.write_text(TEXT)}).items():
        save(path := tmp_path / other)
        before = path.read_bytes()
        if other == kind:
            SAVERS[kind](path)
        else:
            with pytest.raises(ValueError, match="another kind"):
                SAVERS[kind](path)
        assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["tokenizer.json", "model.GGUF", "tokenizer.model", "a.tiktoken", "a.pap"])
def test_saving_under_another_programs_name_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match="export"):
        TOK.save(tmp_path / name)
    assert contents(tmp_path) == {}


def test_operators_do_not_replace_another_models_vocabulary(tmp_path):
    (tmp_path / "vocab.json").write_text('{"a": 0}')
    with pytest.raises(ValueError, match="another kind"):
        OpTokenizer.build([TEXT]).save_pretrained(tmp_path)
    assert contents(tmp_path) == {"vocab.json": b'{"a": 0}'}


@pytest.mark.parametrize("kind", WRITERS)
def test_output_meant_for_a_url_never_lands_on_the_disk(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for url in "s3://key:secret@bucket/out", Path("gs://bucket/out"), "simplecache::s3://bucket/out", "hf://a/b":
        with pytest.raises(ValueError, match="cannot write to a URL") as caught:
            WRITERS[kind](url)
        assert "secret" not in str(caught.value)
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    "command", ["train a.txt --vocab-size 258", "count a.txt", "shard a.bpe a.txt", "export a.bpe --format hf"]
)
def test_commands_refuse_a_url_as_their_output(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text(TEXT)
    TOK.save("a.bpe")
    assert main([*command.split(), "-o", "s3://bucket/out"]) != 0
    assert "cannot write to a URL" in capsys.readouterr().err
    assert sorted(contents(tmp_path)) == ["a.bpe", "a.txt"]


@pytest.mark.parametrize(
    "load",
    [
        Tokenizer.load,
        CharTokenizer.load,
        SentencePiece.load,
        OpTokenizer.from_pretrained,
        lambda url: TokenDataset(url, 8),
    ],
)
def test_a_url_where_only_a_path_is_read_shows_no_secret(load):
    with pytest.raises(ValueError, match="download this") as caught:
        load("http://me:secret@127.0.0.1/a?signature=secret")
    assert "secret" not in str(caught.value)


def test_changing_the_list_of_tokens_changes_no_later_one():
    expected = [TOK.token_bytes(token_id) for token_id in range(TOK.vocab_size)]
    for change in heapq.heapify, list.reverse, list.clear, random.Random(0).shuffle:
        change(TOK.vocab)
        assert TOK.vocab == expected


@pytest.mark.parametrize(
    "source", ["[a-z&&[^b]]+", "[!-/--b]+", "[a||b]+", "[a-c~~b]+", "[[ab]c]+", r"\p{L}+", "[a-c]+", r"[\[a]+"]
)
@pytest.mark.filterwarnings("ignore:the split")
def test_a_split_and_a_compiled_pattern_are_the_same_only_if_their_ids_are(source):
    rng = random.Random(source)
    letters = ["a", "b", "c", "&", "|", "~", "-", "[", "]", "\U000323b0"]  # the last is new in Unicode 17
    texts = ["".join(rng.choices(letters, k=12)) for _ in range(200)]
    merges = Tokenizer.train(texts, 330, split=None).merges
    ours, theirs = (Tokenizer.from_merges(merges, split=step) for step in (Split(source), regex.compile(source)))
    alike = all(ours.encode(text) == theirs.encode(text) for text in texts)
    assert alike or not ours.same_ids(theirs)
    assert (ours == theirs) == ours.same_ids(theirs) == (source in (r"\p{L}+", "[a-c]+", r"[\[a]+"))
    stored = Tokenizer(replace(ours.model, split=(Split(source, "compiled"),)))  # as a file of version 1 holds it
    assert all(ours.encode(text) == stored.encode(text) for text in texts) or not ours.same_ids(stored)


@pytest.mark.parametrize("make", [regex.compile, Split])
@pytest.mark.skipif(sys.platform == "win32", reason="its clock of processor time is coarse")
def test_a_pattern_that_backtracks_is_refused(make):
    with pytest.warns(UserWarning, match="no table"):
        tok = Tokenizer.from_merges([(97, 97)], split=make(r"(a|aa)+\1[bc]d"))
    assert tok.encode("aaab " * 2000) == [256, 97, 98, 32] * 2000
    with pytest.raises(ValueError, match="backtracks past its limit"):
        tok.encode("a" * 200 + "!bd")
