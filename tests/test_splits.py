"""Split tables, lists of steps and normal forms, against their plain twins and against tokenizers."""

import json
import random
import warnings

import numpy as np
import pytest
import regex
import tokenizers
from generators import ADDED, NAMED_SPLITS, UNSTABLE, later_models, random_text, random_unicode, valid_texts

from bpe_nbdev import PieceCounts, Split, Tokenizer, crosscheck, reference
from bpe_nbdev.core.model import BEHAVIORS, Pattern
from bpe_nbdev.core.splitting import PATTERNS
from bpe_nbdev.core.steps import STEP_LISTS, split_steps
from bpe_nbdev.corpus import Bundle
from bpe_nbdev.engine import Engine, encoding
from bpe_nbdev.engine.jobs import jobs

LATER = list(later_models(0))
TEXTS = valid_texts(3, 150, UNSTABLE)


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


@pytest.mark.parametrize("name", NAMED_SPLITS[1:])
def test_hand_written_splitters_equal_their_tables(name):
    rng, by_hand, by_table = random.Random(0), engine_of((name,)), engine_of(tuple(map(Split, PATTERNS[name])))
    assert not by_table.needs_python
    for text in [random_text(rng) for _ in range(400)] + [random_text(rng, 9000) for _ in range(3)]:
        assert by_table.split(text) == by_table.split(text, use_blocks=False) == by_hand.split(text), text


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
        encoder = encoding.BpeEncoder(tok._engine, encoding.choose(model, **options))
        for text in (random_text(rng, 80, ADDED + UNSTABLE) for _ in range(60)):
            ids = plain.encode(text, **options)
            assert tok.encode(text, **options) == ids, text
            assert tok.decode_bytes(ids) == plain.decode_bytes(ids)
            blocks = [Bundle([text[at : at + 7]], False) for at in range(0, len(text), 7)] + [Bundle([b""], True)]
            assert encoding.gather(map(encoder.encode, jobs(blocks, tok._engine, 9)))[0].tolist() == ids, text
            spans = tok.span_array(text, **options)
            assert len(spans) == len(ids) and (np.diff(spans[:, 0]) >= 0).all() and (spans <= len(text)).all()


@pytest.mark.parametrize("name", LATER)
def test_the_export_and_the_file_hold_it_all(name, tmp_path):
    tok, rng = Tokenizer(later_models(1)[name]), random.Random(6)
    assert crosscheck(tok, [random_text(rng, 80, ADDED + UNSTABLE) for _ in range(80)])
    tok.save(tmp_path / "tok.bpe")
    assert Tokenizer.load(tmp_path / "tok.bpe") == tok
    assert (tmp_path / "tok.bpe").read_bytes()[8] == (1 if name == "nfc" else 2)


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


def test_the_families_give_the_ids_of_tokenizers(shared_data, tmp_path):
    Tokenizer.train(TEXTS, 600, split="none").export(tmp_path, "hf")
    file, without_table = json.loads((tmp_path / "tokenizer.json").read_bytes()), []
    texts = [*TEXTS, "12345678 1,234,567.89 中文カナ한글 getURLs I'M…"]
    for family in json.loads((shared_data.parent / "vectors/families.json").read_bytes()):
        file["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": family["steps"]}
        (tmp_path / "tokenizer.json").write_text(json.dumps(file))
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            tok = Tokenizer.load(tmp_path / "tokenizer.json")
        without_table += [family["name"]] * bool(said)
        theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
        assert tok.encode_batch(texts).tolist() == [row.ids for row in theirs.encode_batch(texts)], family["name"]
    assert without_table == ["afmoe"]


@pytest.mark.parametrize("source", [r"(\w)\1", r"[ab]{40}a"])
def test_a_pattern_without_a_table_runs_in_python_and_says_so(source, tmp_path):
    with pytest.warns(UserWarning, match="runs in Python"):
        tok = Tokenizer.from_merges([(97, 97)], split=regex.compile(source))
    assert tok.encode("aab aa") == reference.PlainTokenizer(tok.model).encode("aab aa")
    with pytest.raises(ValueError, match="no table"):
        tok.export(tmp_path / "c", "c")


def test_a_table_does_not_backtrack():
    assert engine_of((Pattern("(a+)+b|a"),)).split(b"a" * 200_000) == [b"a"] * 200_000
