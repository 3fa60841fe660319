"""Past a limit comes a quick refusal, and below it nothing is quadratic. Every test runs under caps."""

import gzip
import json
import random
import string
import struct
import unicodedata
import zlib
from base64 import b64encode
from dataclasses import replace

import pytest
import regex
from confinement import capped, memory_in_use
from corpus_tools import read_whole, sized
from generators import NAMED_SPLITS

from bpe_nbdev import (
    CharTokenizer,
    Corpus,
    OpTokenizer,
    PieceCounts,
    SimpleVocab,
    TokenDataset,
    Tokenizer,
    _engine,
    write_shards,
)
from bpe_nbdev.core.model import AddedToken, Split, build_model
from bpe_nbdev.core.native_file import pack
from bpe_nbdev.corpus.options import Sizes
from bpe_nbdev.engine import Engine

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
DEEP = "[" * 200_000 + "]" * 200_000


def doubling(count, byte=97):
    return [(byte, byte), *((256 + rank, 256 + rank) for rank in range(count - 1))]


def refused(read, path, data, message):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    with pytest.raises(ValueError, match=message):
        read(path)


@capped(megabytes=64, seconds=5)
def test_count_fields_that_claim_billions(tmp_path):
    tok, path = Tokenizer.from_merges([(97, 98)]), tmp_path / "file"
    tok.export(tmp_path / "pap", "pap")
    Tokenizer.train("abab", 258, bos_token="<s>", eos_token="<s>").export(tmp_path / "gguf", "gguf")
    PieceCounts({b"ab": 2}).save(tmp_path / "counts")
    for read, data, offsets in [
        (Tokenizer.load, pack(tok.model), range(32, 60, 4)),
        (Tokenizer.load, (tmp_path / "pap").read_bytes(), [12, 16, 48, 64, 68]),
        (Tokenizer.load, (tmp_path / "gguf").read_bytes(), [16, 20, 24, 28]),
        (PieceCounts.load, (tmp_path / "counts").read_bytes(), range(16, 48, 4)),
    ]:
        for offset in offsets:
            lying = data[:offset] + struct.pack("<I", 4_000_000_000) + data[offset + 4 :]
            refused(read, path, lying, "truncated|inconsistent|cut short|cannot be")


@capped(megabytes=320, seconds=5)
def test_sixty_merges_that_each_double_a_token(tmp_path):
    with pytest.raises(ValueError, match="268,435,456"):
        Tokenizer.from_merges(doubling(60))
    blob = b"".join(struct.pack("<2I", *pair) for pair in doubling(60))
    header = struct.pack("<4s2I11IB3xfI", b"PAP1", 1, 0, 316, 0, 0, 1, 0, 0, 0, 0, 0, 60, 0, 0, 1e-5, len(blob))
    refused(Tokenizer.load, tmp_path / "pap", header + blob + bytes(4), "268,435,456")


@pytest.mark.parametrize("huge", [16_000_000, 2**31, 2**32 + 97, 2**64 + 97])
@capped(megabytes=64, seconds=5)
def test_an_id_past_the_limit(huge, tmp_path):
    tok = Tokenizer.from_merges([])
    for attempt in [
        lambda: tok.with_special_tokens({"<s>": huge}),
        lambda: tok.decode([huge]),
        lambda: Tokenizer.from_merges([(97, huge)]),
        lambda: Tokenizer.train("text", huge + 1),
    ]:
        with pytest.raises(ValueError):
            attempt()
    ranks = b"".join(b"%b %d\n" % (b64encode(bytes([byte])), byte) for byte in range(256))
    refused(Tokenizer.load, tmp_path / "ranks", ranks + b"YWI= %d\n" % huge, "15,999,999")
    file = {"model": {"vocab": {"a": huge}, "merges": []}, "pre_tokenizer": BYTE_LEVEL}
    refused(Tokenizer.load, tmp_path / "tokenizer.json", json.dumps(file), "15,999,999")


@capped(megabytes=64, seconds=30)
def test_added_tokens_past_the_limits():
    tok = Tokenizer.from_merges([])
    assert tok.with_special_tokens(["x" * 1024]).vocab_size == 257
    for tokens in ["x" * 1025], [f"{number:01024}" for number in range(2**14 + 1)]:
        with pytest.raises(ValueError, match="1,024 bytes"):
            tok.with_special_tokens(tokens)


@capped(megabytes=64, seconds=30)
def test_json_that_nests_without_end(tmp_path):
    nested = f'{{"text": {DEEP}}}'
    for name, read in [
        ("tokenizer.json", Tokenizer.load),
        ("words.json", SimpleVocab.load),
        ("characters.json", CharTokenizer.load),
        ("vocab.json", lambda path: OpTokenizer.from_pretrained(path.parent)),
        ("manifest.json", lambda path: TokenDataset(path.parent, 8)),
        ("corpus.jsonl", lambda path: list(Corpus(path))),
        ("corpus.json", lambda path: list(Corpus(path, file_format="json"))),
    ]:
        (folder := tmp_path / name).mkdir()
        refused(read, folder / name, nested, "JSON")
    refused(Tokenizer.load, tmp_path / "bpe", pack(replace(Tokenizer.from_merges([]).model, metadata=nested)), "JSON")
    header = struct.pack("<8sII4Q", b"\x89BPC\r\n\x1a\n", 1, zlib.crc32(nested.encode()), len(nested), 0, 0, 0)
    refused(PieceCounts.load, tmp_path / "counts", header + nested.encode(), "damaged")


@pytest.mark.parametrize("name", ["long.jsonl.gz", "long.csv.gz", "long.json.gz"])
@capped(megabytes=64)
def test_a_record_without_end(name, tmp_path):
    start = {"long.jsonl.gz": b'{"text": "', "long.csv.gz": b"text\n", "long.json.gz": b'["'}[name]
    archive = gzip.compress(start) + gzip.compress(b"a" * 1_000_000) * 4000
    refused(
        lambda path: read_whole(sized(path, Sizes(record_bytes=1 << 20))), tmp_path / name, archive, "over the limit"
    )


@pytest.mark.parametrize("source", ["a{4000000000}", "((a{2000}){2000}){2000}", "(" * 24 + "a" + "){2}" * 24])
@capped(megabytes=64, seconds=30)
def test_a_stored_pattern_that_would_compile_to_gigabytes(source, tmp_path):
    model = replace(Tokenizer.from_merges([]).model, split=(Split(source, "compiled"),))
    refused(Tokenizer.load, tmp_path / "bpe", pack(model), "repeat")
    refused(Tokenizer.load, tmp_path / "minbpe", f"minbpe v1\n{source}\n0\n", "repeat")
    step = {"type": "Split", "pattern": {"Regex": source}, "behavior": "Isolated", "invert": False}
    steps = {"type": "Sequence", "pretokenizers": [step, BYTE_LEVEL]}
    file = {"model": {"vocab": {"a": 0}, "merges": []}, "pre_tokenizer": steps}
    refused(Tokenizer.load, tmp_path / "tokenizer.json", json.dumps(file), "repeat")


@pytest.mark.parametrize("split", NAMED_SPLITS)
@capped(megabytes=64, seconds=30)
def test_long_runs_and_text_with_no_safe_cut(split):
    for unit in "a", " ", "\n", "1", " \n", "'", "A", "中", "A\u0301", "ab":
        text = unit * (400_000 // len(unit.encode()))
        tok = Tokenizer.train(text, 257, split=split, threads=1)
        assert tok.decode(tok.encode_array(text, threads=1)) == text


@capped(megabytes=512)
def test_very_long_tokens(tmp_path):
    tok = Tokenizer.from_merges(doubling(20))
    assert tok.encode_array(b"a" * (3 * 2**20 + 1), threads=1).tolist() == [275, 275, 275, 97]
    shorter = Tokenizer.from_merges(doubling(16))
    for name in "pap", "hf", "tiktoken":
        shorter.export(tmp_path / name, name)
        assert Tokenizer.load(tmp_path / name, split="none").merges == shorter.merges


@pytest.mark.parametrize("split", ["gpt2", regex.compile(r"\S+")])
@pytest.mark.parametrize("prefix", ["<|reserved_special_token_", "a " * 500], ids=["usual", "long"])
@capped(megabytes=512)
def test_thousands_of_special_tokens_with_a_common_prefix(prefix, split):
    special = [f"{prefix}{number}|>" for number in range(5000)]
    tok, times = Tokenizer.from_merges([], split=split, special_tokens=special), 3_000_000 // len(special[-1])
    ids = tok.encode_array(special[-1] * times, allowed_special="all", threads=1)
    assert ids.tolist() == [256 + 4999] * times
    assert tok.count(prefix * 100, allowed_special="all", threads=1) == len(prefix) * 100


MANY_SPECIAL_TOKENS = {
    "numbered": [f"<extra_id_{number}>" for number in range(10_000)],
    "any start": ["".join(random.Random(seed).choices(string.ascii_letters, k=12)) for seed in range(10_000)],
    "any length": ["<em>" + "x" * length for length in range(1, 1000)],
}


@pytest.mark.parametrize("kind", MANY_SPECIAL_TOKENS)
@capped(megabytes=512, seconds=5)
def test_sharding_html_with_thousands_of_special_tokens(kind, tmp_path):
    """This takes well under a second, and over twenty if each tag in the text is tried against each token."""
    special = MANY_SPECIAL_TOKENS[kind]
    tok = Tokenizer.from_merges([], split="gpt2", special_tokens=[*special, "<|endoftext|>"])
    page = '<div class="row"><p>some <em>text</em></p><embed src="x"></div>\n' * 100_000 + special[-1]
    with pytest.warns(UserWarning, match="were met 1 times"):
        manifest = write_shards(tok, [page], tmp_path, threads=1)
    assert (manifest["tokens"], manifest["special_spellings"]) == (len(page) + 1, {special[-1]: 1})


@capped(megabytes=64, seconds=30)
def test_a_long_run_of_marks_under_nfc():
    tok = Tokenizer(replace(Tokenizer.from_merges([]).model, nfc=True))
    assert tok.decode(tok.encode("x" + "\u0301\u0316" * 200_000)) == "x" + "\u0316" * 200_000 + "\u0301" * 200_000
    text = "".join(random.Random(0).choices("\u0301\u0316\u0344\u0f73\u0903\u09c7\u09be" * 30 + "a", k=5000))
    assert tok.decode(tok.encode(text)) == unicodedata.normalize("NFC", text)


@capped(seconds=60)
def test_memory_is_flat_over_a_million_calls():
    tok = Tokenizer.from_merges([(97, 98)], split="gpt2", special_tokens=["<s>"])

    def resident_after(rounds):
        for number in range(rounds):
            tok.decode(tok.encode(f"ab é {number % 1000}"))
            if number % 100 == 0:
                tok.encode_batch(["ab<s>", b"\xff"], allowed_special="all", dropout=0.1, threads=1)
                pytest.raises(ValueError, tok.decode, [10**6])
        return memory_in_use()[1]

    settled = resident_after(20_000)
    assert resident_after(500_000) - settled < 1 << 20  # a leak of one small object a call would be 16 MB


@capped(megabytes=64, seconds=30)
def test_the_search_for_added_tokens_can_be_interrupted():
    """Had the search run to its end, the text's first byte would have failed the call."""
    engine = Engine.of(build_model([b"=" * 1000 + b">"], [], added=[AddedToken(0)]))

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        _engine.encode_many(engine.handle, (b"=" * 3_000_000,), b"\1", 0, 0.0, 0, interrupt)
