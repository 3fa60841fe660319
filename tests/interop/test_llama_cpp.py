"""GGUF against llama.cpp's own program and its own Python package."""

import os
import subprocess
from dataclasses import replace

import gguf
import numpy as np
import pytest
from export_table import TEXTS, trained_row
from generators import ADDED, odd_model
from pages import prose

from bpe_nbdev import Tokenizer, crosscheck
from bpe_nbdev.core.model import SPLIT_NAMES, AddedToken
from bpe_nbdev.formats.gguf import I32, STRING, Value, pack_keys, read_keys
from bpe_nbdev.formats.gguf_rules import _ALWAYS_SPECIAL, EXACT_NAMES
from bpe_nbdev.formats.scores import CONTROL, NORMAL, USER_DEFINED
from bpe_nbdev.formats.spelling import spell


def with_roles(tok):
    """An export needs a BOS and an EOS."""
    return (
        tok
        if None not in (tok.bos_id, tok.eos_id)
        else tok.with_special_tokens(bos_token="\1role\2", eos_token="\1role\2")
    )


def checked(tok, texts, **options):
    return crosscheck(tok if options else with_roles(tok), texts, ["llama.cpp"], **options).engines["llama.cpp"]


@pytest.mark.parametrize("split", SPLIT_NAMES)
def test_the_manuals_table_is_what_running_it_gives(split):
    assert trained_row(split) in prose("manual/formats")


def test_gpt2_is_split_rightly(tmp_path):
    Tokenizer.from_pretrained("openai-community/gpt2").export(tmp_path / "vocab.gguf", "gguf")
    program = os.environ.get("LLAMA_TOKENIZE", "llama-tokenize")
    command = [program, "-m", tmp_path / "vocab.gguf", "-p", "I'm 12345 years", "--ids", "--log-disable"]
    assert subprocess.check_output(command, text=True).strip() == "[40, 1101, 17031, 2231, 812]"


@pytest.mark.parametrize("seed", [seed for seed in range(30) if len(odd_model(seed, "none").added) < 3][:8])
def test_odd_vocabularies(seed):
    model = odd_model(seed, "llama3")
    added = tuple(AddedToken(token.id, token.special) for token in model.added)
    tok = Tokenizer(replace(model, prefix_space=False, added=added))
    texts = [text.translate(dict.fromkeys(b"\0s!")) + ADDED[2] + ADDED[4] + " aab" for text in TEXTS[:60]]
    result = checked(tok, texts)
    assert result.ok or "alike" in (result.reason or "") or "overlap" in (result.reason or ""), result


def edited(tok, path, **changes):
    """The tokenizer's export, with some keys as another converter might have written them."""
    with_roles(tok).export(path, "gguf", overwrite=True)
    path.write_bytes(pack_keys(read_keys(path) | {f"tokenizer.ggml.{key}": value for key, value in changes.items()}))
    return path


def assert_read_as_llama_cpp_does(path, texts):
    result = checked(Tokenizer.load(path), texts, exported={"llama.cpp": path})
    assert result.ok, result


NAMED_IN_B9222 = """
chatglm-bpe codeshell command-r dbrx deepseek-r1-qwen exaone exaone4 gpt-2
granite-docling hunyuan jais lfm2 llama-bpe llama-v3 llama3 megrez mellum minerva-7b mpt olmo phi-2 qwen2 refact
roberta-bpe smaug-bpe smollm stablelm2 starcoder trillion
"""


@pytest.mark.parametrize("name", sorted({*EXACT_NAMES, *NAMED_IN_B9222.split()}))
def test_each_name_of_a_split(tmp_path, name):
    merges = [(98, 99), (97, 98), (257, 99), (49, 49), (259, 259), (32, 49), (46, 97), (46, 10), (39, 83), (264, 97)]
    path = edited(Tokenizer.from_merges(merges, split="gpt2"), tmp_path / "a.gguf", pre=Value(STRING, name))
    assert_read_as_llama_cpp_does(path, ["abc", "x 11111 x.a.\nx'Sa"])


@pytest.mark.parametrize(
    "names",
    [[name] for name in _ALWAYS_SPECIAL.split()]
    + [["<|start|>"], ["<|end|>", "<|call|>", "<|return|>"], ["<|end|>", "<|calls|>", "<|flush|>"]]
    + [["</s>", "<|tool_response>"]],
)
def test_spellings_whose_type_is_overruled(tmp_path, names):
    tok = with_roles(Tokenizer.from_merges([], split="gpt2"))
    tokens = [*map(spell, tok.vocab[:256]), *tok.special_tokens, *names]
    types = [NORMAL] * 256 + [CONTROL] + [CONTROL if names == ["<|start|>"] else USER_DEFINED] * len(names)
    path = edited(tok, tmp_path / "a.gguf", tokens=Value(STRING, tokens), token_type=Value(I32, types))
    assert_read_as_llama_cpp_does(path, [" ".join(names)])


def test_a_file_with_scores_can_be_checked(tmp_path):
    scores = Value(gguf.GGUFValueType.FLOAT32, [0.0] * 257)
    path = edited(Tokenizer.from_merges([], split="gpt2"), tmp_path / "a.gguf", scores=scores)
    assert_read_as_llama_cpp_does(path, ["one", "two"])


def test_cl100k_is_refused_exactly_where_llama3_would_differ(tmp_path):
    tok = Tokenizer.from_merges([(10, 32)], split="cl100k")
    assert "at the end of a text" in checked(tok, ["a\n "]).reason
    with_roles(Tokenizer.from_merges([(10, 32)], split="llama3")).export(tmp_path / "nearest.gguf", "gguf")
    difference = checked(tok, ["a", "a\n ", "b"], exported={"llama.cpp": tmp_path / "nearest.gguf"}).difference
    assert (difference.text_number, difference.expected, difference.found) == (1, [256], [10, 32])


@pytest.mark.parametrize("text", ["'ſa", "a\U00010d4a"])
def test_the_two_differences_that_the_manual_admits(text):
    merges = Tokenizer.train([text.lstrip("'")], 260 - (text[0] == "'") * 2, split="none").merges
    assert checked(Tokenizer.from_merges(merges, split="llama3"), [text]).status == "failed"


def test_the_cross_check_says_that_decoding_may_differ():
    tok = Tokenizer.from_merges([], split="gpt2").with_special_tokens(bos_token="<s>", eos_token="</s>")
    report = crosscheck(tok, ["a , b . it 's"], ["llama.cpp"])
    assert report.ok and "give `a, b` for `a , b`" in repr(report)


def test_files_pass_both_ways_through_the_gguf_package(tmp_path):
    tok = Tokenizer.train(TEXTS, 400, split="qwen2", special_tokens=["<|endoftext|>"], bos_token="<|endoftext|>")
    tok.export(tmp_path / "ours.gguf", "gguf")
    fields = gguf.GGUFReader(tmp_path / "ours.gguf").fields
    writer = gguf.GGUFWriter(tmp_path / "theirs.gguf", "qwen2")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(fields["tokenizer.ggml.tokens"].contents())
    writer.add_token_types(fields["tokenizer.ggml.token_type"].contents())
    writer.add_token_merges(fields["tokenizer.ggml.merges"].contents())
    writer.add_bos_token_id(399)
    writer.add_eos_token_id(399)
    writer.add_rope_freq_base(1e6)
    writer.add_tensor("token_embd.weight", np.zeros((400, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert Tokenizer.load(tmp_path / "theirs.gguf") == tok
