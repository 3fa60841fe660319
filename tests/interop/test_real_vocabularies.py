"""Published tokenizers, loaded here and exported again, against their own libraries."""

import inspect
import json
import shutil
import subprocess
import sys
import textwrap
from functools import cache

import pytest
from conftest import ROOT
from export_table import TEXTS, row
from generators import random_unicode, valid_texts
from own_libraries import MODELS, RANK_FILES, hub_pair, rank_pair
from pages import prose
from transformers import AutoTokenizer
from transformers.models.auto import tokenization_auto

from bpe_nbdev import Tokenizer, without_speed_up
from bpe_nbdev.formats.hub import download

GPT2, ROBERTA, SMOLLM = MODELS
SAMPLE = [inspect.getsource(textwrap), *valid_texts(0, 200, ["<|endoftext|>", " <mask>"]), *random_unicode(0, 1500)]
MANUAL = prose("manual/formats")
pretrained = cache(Tokenizer.from_pretrained)


def pair_of(request, name):
    if name in MODELS:
        return hub_pair(name)
    return rank_pair(request.getfixturevalue("shared_data") / "openai-ranks" / f"{name}.tiktoken")


@pytest.mark.parametrize("name", MODELS + RANK_FILES)
def test_their_own_ids_on_the_benchmarks_text(request, name):
    path = ROOT / ".cache" / "bench" / "text" / "held-out.txt"
    if not path.exists():
        pytest.skip("`make bench` has not built its text")
    tok, theirs = pair_of(request, name)
    documents = path.read_bytes().decode().split("<|endoftext|>")[::10]
    assert tok.encode_batch(documents, allowed_special="all", drop_missing=True).tolist() == theirs(documents)


@pytest.mark.parametrize("name", MODELS + RANK_FILES)
def test_their_own_ids_and_the_manuals_row(request, name):
    tok, theirs = pair_of(request, name)
    assert tok.encode_batch(SAMPLE, allowed_special="all", drop_missing=True).tolist() == theirs(SAMPLE)
    known_bytes = [text.translate(dict.fromkeys(b"\x04\x06\x13\x14\x16\x1d")) for text in TEXTS[:100]]
    assert row(name, tok, [*known_bytes, SAMPLE[0]]) in MANUAL


@pytest.mark.parametrize("name", MODELS)
def test_everything_survives_our_file_and_the_way_back(tmp_path, name):
    pretrained(name).save(tmp_path / "tok.bpe")
    Tokenizer.load(tmp_path / "tok.bpe").export(tmp_path / "hf", "hf")
    original, ours = AutoTokenizer.from_pretrained(name), AutoTokenizer.from_pretrained(tmp_path / "hf")
    for setting in "special_tokens_map", "chat_template", "model_max_length", "vocab_size", "padding_side":
        assert getattr(ours, setting) == getattr(original, setting)
    assert len(ours) == len(original)
    assert ours("Hello, world", "a pair").input_ids == original("Hello, world", "a pair").input_ids
    expected = pretrained(name).encode_batch(SAMPLE[1:300], allowed_special="all", drop_missing=True).tolist()
    assert ours(SAMPLE[1:300], add_special_tokens=False).input_ids == expected


@pytest.mark.parametrize("name", [GPT2, ROBERTA])
def test_the_older_pair_of_files(tmp_path, name):
    for file in "vocab.json", "merges.txt", "config.json":
        shutil.copy(download(name) / file, tmp_path)
    old, new = Tokenizer.load(tmp_path), pretrained(name)
    options = {"allowed_special": "all", "bos": True, "eos": True}
    assert old.encode_batch(SAMPLE, **options).tolist() == new.encode_batch(SAMPLE, **options).tolist()


def test_robertas_ids_are_not_ranks(tmp_path):
    tok = pretrained(ROBERTA)
    assert tok.encode("RCA") == [5199, 250]
    assert tok.encode("Hello <mask>", allowed_special="all", bos=True, eos=True) == [0, 31414, 50264, 2]
    with pytest.raises(ValueError, match="takes ids for ranks"):
        tok.export(tmp_path / "ranks", "tiktoken")


def test_smollm_lacks_some_bytes():
    tok = pretrained(SMOLLM)
    with pytest.raises(ValueError, match="0x04"):
        tok.encode("a\x04b")
    assert tok.decode(tok.encode("a\x04b", drop_missing=True)) == "ab"


def test_a_chat_is_laid_out_alike():
    chat = [{"role": "user", "content": "Hi"}]
    ours, original = without_speed_up(pretrained(SMOLLM).to_transformers()), AutoTokenizer.from_pretrained(SMOLLM)
    assert ours.apply_chat_template(chat) == original.apply_chat_template(chat)


@pytest.mark.parametrize("model_type", [None, "gpt2", "llama", "qwen3"])
def test_autotokenizer_keeps_our_split(tmp_path, model_type):
    tok = Tokenizer.from_merges([(32, 50), (50, 48), (257, 50), (258, 51)], split="llama3", special_tokens=["<s>"])
    if model_type:
        (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    tok.export(tmp_path, "hf")
    assert (
        AutoTokenizer.from_pretrained(tmp_path)("in 2023").input_ids == tok.encode("in 2023") == [105, 110, 32, 258, 51]
    )


def test_no_export_beside_a_model_that_forces_its_own_split(tmp_path):
    suspects = tokenization_auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS
    forcing = [kind for kind in suspects if tokenization_auto.TOKENIZER_MAPPING_NAMES[kind] != "TokenizersBackend"]
    assert "qwen2" in forcing
    for kind in forcing:
        (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
        with pytest.raises(ValueError, match=f"beside a {kind} config.json"):
            Tokenizer.from_merges([], split="llama3").export(tmp_path, "hf")


@pytest.mark.parametrize("kind", ["qwen2", "qwen3_5"])
def test_a_model_that_forces_its_split_takes_its_own_tokenizer_back(tmp_path, kind):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    Tokenizer.train(TEXTS, 600, split="none", special_tokens=["<|endoftext|>"]).export(tmp_path / "plain", "hf")
    shutil.copy(tmp_path / "config.json", tmp_path / "plain")
    AutoTokenizer.from_pretrained(tmp_path / "plain").save_pretrained(tmp_path / "theirs")
    tok = Tokenizer.load(tmp_path / "theirs")
    tok.export(tmp_path, "hf")
    expected = tok.encode_batch(SAMPLE[:1] + ["नमस्ते 2023"]).tolist()
    assert AutoTokenizer.from_pretrained(tmp_path)(SAMPLE[:1] + ["नमस्ते 2023"]).input_ids == expected


def test_tokens_that_only_the_configuration_names(tmp_path):
    Tokenizer.from_merges([], split="gpt2").export(tmp_path, "hf")
    names = {f"{role}_token": f"<{role}>" for role in ["bos", "cls", "eos", "image", "mask", "pad", "sep", "unk"]}
    config = {"additional_special_tokens": ["<x>"], **names, "tokenizer_class": "PreTrainedTokenizerFast"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    assert Tokenizer.load(tmp_path).special_tokens == AutoTokenizer.from_pretrained(tmp_path).get_added_vocab()


def test_what_transformers_saves_loads_again(tmp_path):
    tok = Tokenizer.train(TEXTS, 400, special_tokens=["<|endoftext|>"], pad_token="<é>")
    live = without_speed_up(tok.with_special_tokens({"<far>": 410}).to_transformers())
    live.add_tokens(["brand new"])
    live.save_pretrained(tmp_path)
    again, text = Tokenizer.load(tmp_path), "a brand new<far><é>"
    assert again.encode(text, allowed_special="all") == live(text).input_ids == [*tok.encode("a "), 411, 410, 399]
    assert (again.eos_id, again.pad_id, live.decode([399])) == (398, 399, "<é>")


def test_commands_take_a_hub_id(tmp_path):
    command = [sys.executable, "-m", "bpe_nbdev", "encode", GPT2]
    assert subprocess.check_output(command, input=b"Hello world", cwd=tmp_path) == b"15496 995\n"


def test_other_kinds_of_tokenizer_are_refused_by_name():
    for name, kind in ("google-bert/bert-base-uncased", "WordPiece"), ("google-t5/t5-small", "Unigram"):
        with pytest.raises(ValueError, match=kind):
            Tokenizer.from_pretrained(name)
