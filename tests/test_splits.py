"""Split tables, lists of steps and normal forms, against their plain twins and against tokenizers."""

import json
import random
import struct
import subprocess
import warnings
import zlib
from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
import pytest
import regex
import tokenizers
from confinement import capped
from conftest import ROOT
from corpus_tools import in_blocks
from generators import ADDED, NAMED_SPLITS, UNSTABLE, later_models, random_text, random_unicode, valid_texts
from test_dropout import plain_dropout

from bpe_nbdev import PieceCounts, Split, Tokenizer, crosscheck, reference
from bpe_nbdev.cli import main
from bpe_nbdev.core.dropout import scrambled
from bpe_nbdev.core.model import BEHAVIORS
from bpe_nbdev.core.native_file import pack
from bpe_nbdev.core.normalizing import rewritten
from bpe_nbdev.core.split_tables import split_tables
from bpe_nbdev.core.splitting import PATTERNS
from bpe_nbdev.core.steps import STEP_LISTS, split_steps
from bpe_nbdev.engine import Engine, encoding
from bpe_nbdev.engine.encoder import BpeEncoder
from bpe_nbdev.engine.jobs import jobs, text_jobs
from bpe_nbdev.formats.gguf_rules import split_named

LATER = list(later_models(0))
TEXTS = valid_texts(3, 150, UNSTABLE)
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}


def engine_of(steps):
    return Engine.of(reference.model_from_merges([], steps))


def random_pattern(rng, depth=0):
    def item():
        if depth < 2 and rng.random() < 0.2:
            return f"(?:{random_pattern(rng, depth + 1)})" + rng.choice(["", "?", "+", "{1,2}"])
        atom = rng.choice(["a", "b", " ", "'", r"\s", r"\S", r"\p{L}", r"\p{N}", r"[^\s\p{L}]", r"[\r\n]", "(?i:s)"])
        return atom + rng.choice(["", "", "+", "{1,3}", "+?", "{2}"])

    def branch():
        ahead = rng.choice(["", "", "", r"(?!\S)", r"(?=\p{L})", r"(?=(?:\p{N}{3})*(?!\p{N}))"])
        return (
            "".join(item() for _ in range(rng.randint(0, 1))) + rng.choice(["a", r"\p{L}+", r"\s+", r"\p{N}"]) + ahead
        )

    return "|".join(branch() for _ in range(rng.randint(1, 3)))


def split_step(source, behavior="isolated"):
    """A step as a `tokenizer.json` has it."""
    name = behavior.title().replace("_", "")
    return {"type": "Split", "pattern": {"Regex": source}, "behavior": name, "invert": False}


@pytest.fixture(scope="module")
def json_with(tmp_path_factory):
    """Write a `tokenizer.json` with given steps. Its vocabulary was trained unsplit, so wrong cuts show in the ids."""
    Tokenizer.train(TEXTS, 600, split="none").export(folder := tmp_path_factory.mktemp("hf"), "hf")
    file, path = json.loads((folder / "tokenizer.json").read_bytes()), folder / "tokenizer.json"

    def write(steps):
        path.write_text(json.dumps(file | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}))
        return path

    return write


@pytest.fixture(scope="module")
def exported_ids(tmp_path_factory):
    """Encode with a tokenizer's C export. Every export has the same source, so it is compiled once."""
    Tokenizer.from_merges([]).export(folder := tmp_path_factory.mktemp("c"), "c")
    subprocess.run(["cc", "-std=c11", "bpe.c", "main.c", "-o", "tokenize"], cwd=folder, check=True)
    source = (folder / "bpe.c").read_bytes()

    def encode(tok, texts):
        tok.export(folder, "c", overwrite=True)
        assert (folder / "bpe.c").read_bytes() == source
        framed = b"".join(b"%d\n%b" % (len(text), text) for text in map(str.encode, texts))
        command = [folder / "tokenize", "encode", folder / "tokenizer.bpe", "--framed"]
        return [list(map(int, line.split())) for line in subprocess.check_output(command, input=framed).splitlines()]

    return encode


def ids_in_tokenizers(path, texts):
    return [row.ids for row in tokenizers.Tokenizer.from_file(str(path)).encode_batch(texts)]


@pytest.mark.parametrize("name", NAMED_SPLITS[1:])
def test_hand_written_splitters_equal_their_tables(name):
    rng, by_hand, by_table = random.Random(0), engine_of((name,)), engine_of(tuple(map(Split, PATTERNS[name])))
    assert not by_table.needs_python
    for text in [random_text(rng) for _ in range(400)] + [random_text(rng, 9000) for _ in range(3)]:
        assert by_table.split(text) == by_table.split(text, use_blocks=False) == by_hand.split(text), text


@pytest.mark.parametrize("kind", [Split, partial(Split, behavior="compiled")])
@pytest.mark.parametrize("anchor", ["^", "$", r"\A", r"\Z"])
def test_anchors_split_as_the_plain_twin_does(kind, anchor):
    for source in (rf"(?{flags}:\S{anchor}|{anchor}\s|[\b])" for flags in ["", "m", "s"]):
        assert not (engine := engine_of(steps := (kind(source),))).needs_python
        for text in map(str.encode, TEXTS):
            assert engine.split(text) == reference.split(text, steps), (source, text)


def test_tables_too_large_for_two_bytes_a_step_split_as_the_plain_twin_does():
    rng = random.Random(0)
    words = sorted({"".join(rng.choices("abcdefghijklmnopqrstuvwxyzé中", k=4)) for _ in range(40)})
    assert not (engine := engine_of(steps := (Split("|".join(words)),))).needs_python
    assert sum(machine.next.shape[0] * machine.next.shape[1] ** 2 for machine in split_tables(steps).passes) > 2**16
    for _ in range(200):
        text = "".join(rng.choice(words)[: rng.randint(2, 5)] for _ in range(rng.randrange(30))).encode()
        assert engine.split(text) == reference.split(text, steps), text


def test_digits_are_grouped_from_a_word_boundary():
    engine = engine_of((Split(r"\d{1,3}(?=(?:\d{3})*\b)"),))
    assert engine.split(b"pay 1234567 now") == [b"pay ", b"1", b"234", b"567", b" now"]


@pytest.mark.parametrize("seed", range(4))
def test_random_steps_split_as_the_plain_twin_and_tokenizers_do(seed):
    rng, tables = random.Random(seed), 0
    for _ in range(15):
        steps = tuple(Split(random_pattern(rng), rng.choice(BEHAVIORS)) for _ in range(rng.randint(1, 3)))
        if (engine := engine_of(steps)).needs_python:
            continue
        tables += 1
        theirs = tokenizers.pre_tokenizers.Sequence(
            [tokenizers.pre_tokenizers.Split(tokenizers.Regex(step.source), step.behavior) for step in steps]
        )
        for text in (text[:16] for text in TEXTS):  # short, as their engine backtracks
            expected = [piece.encode() for piece, _ in theirs.pre_tokenize_str(text)]
            assert engine.split(text.encode()) == reference.split(text.encode(), steps) == expected, (steps, text)
    assert tables >= 12


@pytest.mark.parametrize("name", LATER)
def test_every_way_of_encoding_equals_the_plain_twin(name):
    rng = random.Random(5)
    for seed in range(3):
        tok = Tokenizer(model := later_models(seed)[name])
        plain, options = reference.PlainTokenizer(model), {"allowed_special": "all", "drop_missing": True}
        encoder = BpeEncoder(tok._engine, encoding.choose(model, **options))
        for text in (random_text(rng, 80, ADDED + UNSTABLE) for _ in range(60)):
            ids = plain.encode(text, **options)
            assert tok.encode(text, **options) == ids, text
            assert tok.decode_bytes(ids) == plain.decode_bytes(ids)
            assert [i for job in jobs(in_blocks(text, 7), 9, encoder.cutter) for i in encoder.do(job).ids] == ids, text
            spans = tok.span_array(text, **options)
            assert len(spans) == len(ids) and (np.diff(spans[:, 0]) >= 0).all() and (spans <= len(text)).all()


@pytest.mark.parametrize("name", ["deepseek", "steps", "nfc"])
def test_dropout_equals_the_plain_twin(name):
    tok = Tokenizer(model := replace(later_models(0)[name], added=()))
    for seed, text in enumerate(TEXTS[:40]):
        own_seed = scrambled(seed)  # with these models, each stretch between added tokens draws its own
        expected = plain_dropout(model, rewritten(text, model).encode(), 0.3, own_seed)
        assert tok.encode(text, dropout=0.3, seed=seed) == expected, text


@pytest.mark.parametrize("name", ["deepseek", "steps", "nfc"])
def test_threads_share_out_one_text(name):
    tok, text = Tokenizer(later_models(0)[name]), "".join(TEXTS).encode()
    encoder = BpeEncoder(tok._engine, encoding.choose(tok.model), job_bytes=300)
    assert len(list(text_jobs([text], 300, encoder.cutter, 300))) > 20
    assert encoder.encode_all([text], threads=2)[0].tolist() == reference.PlainTokenizer(tok.model).encode(text)


@pytest.mark.parametrize("name", ["deepseek", "steps"])
def test_a_span_holds_its_token(name):
    tok = Tokenizer(later_models(0)[name])
    for text in map(str.encode, TEXTS):
        assert [text[start:end] for start, end in tok.spans(text)] == [tok.vocab[i] for i in tok.encode(text)]


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
def test_spans_point_into_the_text_before_it_was_normalized(form):
    tok, theirs = Tokenizer.train("ab", 256, normalize=form), getattr(tokenizers.normalizers, form)()
    for text in TEXTS:
        ids, spans = tok.encode(text), tok.spans(text, "char")
        for (start, end), group in groupby(zip(spans, ids, strict=True), lambda pair: pair[0]):
            assert tok.decode([i for _, i in group]) == theirs.normalize_str(text[start:end]), text


@pytest.mark.parametrize("name", LATER)
def test_the_export_and_the_file_hold_it_all(name, tmp_path):
    tok, rng = Tokenizer(later_models(1)[name]), random.Random(6)
    assert crosscheck(tok, [random_text(rng, 80, ADDED + UNSTABLE) for _ in range(80)])
    tok.save(tmp_path / "tok.bpe")
    assert Tokenizer.load(tmp_path / "tok.bpe") == tok
    assert (tmp_path / "tok.bpe").read_bytes()[8] == (1 if name == "nfc" else 2)


@pytest.mark.parametrize("field", ["classes", "ranges", "passes", "first range", "last entry"])
def test_a_damaged_table_is_refused_though_the_checksum_is_right(field, tmp_path):
    data = bytearray(pack(later_models(0)["deepseek"]))
    size = struct.unpack_from("<I", data, 64)[0]  # of the tables, which come last
    back = {"classes": size, "ranges": size - 4, "passes": size - 8, "first range": size - 12, "last entry": 4}[field]
    struct.pack_into("<I", data, len(data) - back, 0xFFFFFF)
    struct.pack_into("<I", data, 12, zlib.crc32(data[16:]))
    (tmp_path / "tok.bpe").write_bytes(data)
    with pytest.raises(ValueError, match="tables are malformed"):
        Tokenizer.load(tmp_path / "tok.bpe")


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
def test_normal_forms_equal_those_of_tokenizers(form):
    tok, theirs = Tokenizer.train("ab", 257, normalize=form), getattr(tokenizers.normalizers, form)()
    every = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x30000)]))
    for text in [*TEXTS, *random_unicode(1, 500), every, tokenizers.normalizers.NFD().normalize_str(every)]:
        assert tok.decode(tok.encode(text)) == theirs.normalize_str(text)
    assert tok.spans("xe\u0301y", "char") == [(0, 1), (1, 3), (1, 3), (3, 4)]


@pytest.mark.parametrize("split", [*STEP_LISTS, pytest.param(["gpt2", Split(r"\d", "merged_with_next")], id="list")])
def test_training_equals_the_reference_and_exports(split, tmp_path):
    tok = Tokenizer.train(TEXTS, 330, split=split)
    assert tok.model.fingerprint == reference.train_model(TEXTS, 330, split_steps(split)).fingerprint
    PieceCounts.from_corpus(TEXTS, split, normalize="NFKC").save(tmp_path / "a.counts")
    normal = Tokenizer.train(tmp_path / "a.counts", 330)
    assert normal == Tokenizer.train(TEXTS, 330, split=split, normalize="NFKC") != tok
    assert crosscheck(normal, TEXTS, ["hf"])


def test_the_command_line_trains_with_steps_and_a_normal_form(tmp_path):
    (tmp_path / "a.txt").write_bytes(text := "".join(TEXTS).encode())
    options = ["--raw", "--vocab-size", "330", "--split", r"regex:\p{N}", "--split", "tekken", "--normalize", "NFKC"]
    assert main(["train", str(tmp_path / "a.txt"), *options, "-o", str(tmp_path / "a.bpe")]) == 0
    expected = Tokenizer.train(text, 330, split=[regex.compile(r"\p{N}"), "tekken"], normalize="NFKC")
    assert Tokenizer.load(tmp_path / "a.bpe").same_ids(expected)


def test_the_families_give_the_ids_of_tokenizers(json_with, exported_ids):
    families, without_table = json.loads((ROOT / "tests/vectors/families.json").read_bytes()), []
    texts = [*TEXTS, "12345678 1,234,567.89 中文カナ한글 getURLs I'M…"]
    for family in families:
        expected = ids_in_tokenizers(path := json_with(family["steps"]), texts)
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            tok = Tokenizer.load(path)
        assert tok.encode_batch(texts).tolist() == expected, family["name"]
        theirs = tokenizers.Tokenizer.from_file(str(path)).pre_tokenizer
        for text in [] if said else texts:  # a wrong cut shows in the ids only where a merge would cross it
            lengths = [len(piece) for piece, _ in theirs.pre_tokenize_str(text)]
            assert list(map(len, tok._engine.split(text.encode()))) == lengths, (family["name"], text)
        if said:
            without_table.append(family["name"])
        else:
            assert exported_ids(tok, texts) == expected, family["name"]
        for split in set(map(split_named, family["gguf_names"])) - {tok.model.split}:
            with warnings.catch_warnings(action="ignore"):
                from_gguf = Tokenizer(replace(tok.model, split=split))
            assert from_gguf.encode_batch(texts).tolist() == expected, family["gguf_names"]
    assert len(families) == 32 and without_table == ["afmoe"]


@pytest.mark.parametrize("seed", range(12))
def test_random_steps_give_the_ids_of_tokenizers_in_the_export(seed, json_with, exported_ids):
    rng, texts = random.Random(100 + seed), [text[:16] for text in TEXTS]
    steps = [split_step(random_pattern(rng), rng.choice(BEHAVIORS)) for _ in range(rng.randint(1, 3))]
    unsplit = ids_in_tokenizers(json_with([BYTE_LEVEL]), texts)
    tok = Tokenizer.load(path := json_with([*steps, BYTE_LEVEL]))
    assert exported_ids(tok, texts) == tok.encode_batch(texts).tolist() == ids_in_tokenizers(path, texts) != unsplit


@pytest.mark.parametrize("source", [r"(\w)\1", r"[ab]{40}a"])
def test_a_pattern_without_a_table_runs_in_python_and_says_so(source, tmp_path):
    with pytest.warns(UserWarning, match="runs in Python"):
        tok = Tokenizer.from_merges([(97, 97)], split=regex.compile(source))
    assert tok.encode("aab aa") == reference.PlainTokenizer(tok.model).encode("aab aa")
    with pytest.raises(ValueError, match="no table"):
        tok.export(tmp_path / "c", "c")


def test_a_table_does_not_backtrack():
    assert engine_of((Split("(a+)+b|a", "compiled"),)).split(b"a" * 200_000) == [b"a"] * 200_000


HAN = [chr(0x4E00 + 2 * number) for number in range(10_000)]
WITHOUT_TABLE = {
    "many states": ["[ab]{40}a"],
    "counted repeat": ["a{90000}"],
    "nested repeats": ["((a{1,40}){1,40}){1,40}"],
    "deep nesting": ["(?:a" * 100 + ")?" * 99 + ")"],
    "many alternatives": ["|".join(HAN)],
    "many classes": ["".join(f"[a{character}]" for character in HAN[:5000])],
    "many look-aheads": ["".join(f"(?!{character})" for character in HAN[:1000]) + "a"],
    "long": ["ab" * 31_000],
    "many passes": ["a(?=a*b)"] * 140,
}
TOO_LARGE = {
    "counted repeat": ["a{4000000000}"],
    "nested repeats": ["(?:" * 30 + "a" + ")+" * 30],
    "repeated property": [r"\p{L}{90000}"],
    "many properties": [r"\p{L}" * 10_000],
    "deep nesting": ["(" * 5000 + "a" + ")" * 5000],
    "deep class": ["[" * 5000 + "a" + "]" * 5000],
    "many groups": ["(?:)" * 90_000 + "a"],
    "long": ["a" * 3_000_000],
    "many steps": [f"a{{{90_000 + number}}}" for number in range(2000)],
}


def ways_to_make(sources, json_with):
    """Training with these patterns, and loading them from a `tokenizer.json`."""
    yield lambda: Tokenizer.train("aab ab", 256, split=list(map(Split, sources)))
    yield lambda: Tokenizer.load(json_with([*map(split_step, sources), BYTE_LEVEL]))


@pytest.mark.parametrize("kind", WITHOUT_TABLE)
@capped(megabytes=256, seconds=20)
def test_a_hostile_pattern_runs_in_python_and_is_not_exported(kind, json_with, tmp_path):
    text = "aab ab \U000323b0"  # its last character makes `regex` compile the pattern again, corrected to Unicode 16
    for make in ways_to_make(WITHOUT_TABLE[kind], json_with):
        with pytest.warns(UserWarning, match="has no table.*runs in Python"):
            tok = make()
        assert tok.decode(tok.encode(text)) == text
        with pytest.raises(ValueError, match="C export.*has no table") as refusal:
            tok.export(tmp_path / "c", "c")
        assert WITHOUT_TABLE[kind][0][:8] in str(refusal.value) and not (tmp_path / "c").exists()


@pytest.mark.parametrize("source", ["(?x)a" + "*" * 90_000, "(?if)" + "[a-\uffff]" * 30_000], ids=["verbose", "folded"])
@capped(megabytes=128, seconds=10)
def test_a_hostile_pattern_with_flags_is_refused(source):
    with pytest.raises(ValueError, match="over 100,000 parts|nested too deeply"):
        Tokenizer.train("aab ab", 256, split=Split(source, "compiled"))


@pytest.mark.parametrize("kind", TOO_LARGE)
@capped(megabytes=128, seconds=10)
def test_a_hostile_pattern_that_is_too_large_is_refused(kind, json_with):
    for make in ways_to_make(TOO_LARGE[kind], json_with):
        with pytest.raises(ValueError, match="over 100,000 parts|over 200,000 characters|nested too deeply|recursion"):
            make()


@capped(seconds=3)
def test_a_stored_split_of_many_large_steps_is_refused(tmp_path):
    (tmp_path / "a.bpe").write_bytes(pack(reference.model_from_merges([], (Split("a{90000}"),) * 300)))
    with pytest.raises(ValueError, match="over 100,000 parts"):
        Tokenizer.load(tmp_path / "a.bpe")


@capped(seconds=3)
def test_many_steps_that_remove_text_are_refused(json_with):
    steps = [split_step(rf"[\s\S]{{{count}}}|[\s\S]", "removed") | {"invert": True} for count in range(1, 200)]
    with pytest.raises(ValueError, match="a third pre-tokenizer"):
        Tokenizer.load(json_with([*steps, BYTE_LEVEL]))


def test_a_pattern_as_long_as_the_first_release_took_still_loads(tmp_path):
    step = Split("[" + r"\u4e00" * 40_000 + "]+", "compiled")
    (tmp_path / "a.bpe").write_bytes(pack(reference.model_from_merges([], (step,))))
    with warnings.catch_warnings(action="ignore"):
        assert Tokenizer.load(tmp_path / "a.bpe").model.split == (step,)
