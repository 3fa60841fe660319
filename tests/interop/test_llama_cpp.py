"""GGUF against llama.cpp's own program and its own Python package."""

import os
import subprocess
from dataclasses import replace

import gguf
import numpy as np
import pytest
from conftest import ROOT
from export_table import TEXTS, trained_row
from generators import ADDED, odd_model

from bpe_nbdev import Tokenizer, crosscheck
from bpe_nbdev.model import SPLIT_NAMES, AddedToken


def checked(tok, texts, **options):
    return crosscheck(tok, texts, ["llama.cpp"], **options).engines["llama.cpp"]


@pytest.mark.parametrize("split", SPLIT_NAMES)
def test_the_manuals_table_is_what_running_it_gives(split):
    assert trained_row(split) in (ROOT / "nbs/8_manual/08_formats.ipynb").read_text("utf-8")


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


def test_cl100k_is_refused_exactly_where_llama3_would_differ(tmp_path):
    tok = Tokenizer.from_merges([(10, 32)], split="cl100k")
    assert "at the end of a text" in checked(tok, ["a\n "]).reason
    Tokenizer.from_merges([(10, 32)], split="llama3").export(tmp_path / "nearest.gguf", "gguf")
    difference = checked(tok, ["a", "a\n ", "b"], exported={"llama.cpp": tmp_path / "nearest.gguf"}).difference
    assert (difference.text_number, difference.expected, difference.found) == (1, [256], [10, 32])


@pytest.mark.parametrize("text", ["'ſa", "a\U00010d4a"])
def test_the_two_differences_that_the_manual_admits(text):
    merges = Tokenizer.train([text.lstrip("'")], 260 - (text[0] == "'") * 2, split="none").merges
    assert checked(Tokenizer.from_merges(merges, split="llama3"), [text]).status == "failed"


def test_files_pass_both_ways_through_the_gguf_package(tmp_path):
    tok = Tokenizer.train(TEXTS, 400, split="qwen2", special_tokens=["<|endoftext|>"])
    tok.export(tmp_path / "ours.gguf", "gguf")
    fields = gguf.GGUFReader(tmp_path / "ours.gguf").fields
    writer = gguf.GGUFWriter(tmp_path / "theirs.gguf", "qwen2")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(fields["tokenizer.ggml.tokens"].contents())
    writer.add_token_types(fields["tokenizer.ggml.token_type"].contents())
    writer.add_token_merges(fields["tokenizer.ggml.merges"].contents())
    writer.add_eos_token_id(399)
    writer.add_rope_freq_base(1e6)
    writer.add_tensor("token_embd.weight", np.zeros((400, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert Tokenizer.load(tmp_path / "theirs.gguf") == tok
