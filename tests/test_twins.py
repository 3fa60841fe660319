"""The engine, the plain reference and the exported C must agree."""

import random
import warnings
from dataclasses import replace

import numpy as np
import pytest
import regex
from corpus_tools import in_blocks, sized, small
from generators import ADDED, NAMED_SPLITS, odd_model, random_text, trained_model

from bpe_nbdev import PieceCounts, Tokenizer, _engine, crosscheck, reference
from bpe_nbdev.checking.programs import CompiledTokenizer
from bpe_nbdev.core.pipeline import count_pieces
from bpe_nbdev.core.steps import split_steps
from bpe_nbdev.engine import DROP_MISSING, HEAP_ONLY, Engine, Pieces, encoding
from bpe_nbdev.engine.encoder import BpeEncoder
from bpe_nbdev.engine.jobs import Cutter, jobs
from bpe_nbdev.support.parallel import map_in_order
from bpe_nbdev.training import counting

CUSTOM = regex.compile(r"[a-z]+| ?\d|(?=!)")
ALL_SPLITS = [*NAMED_SPLITS, pytest.param(CUSTOM, id="custom")]


@pytest.mark.parametrize("split", NAMED_SPLITS)
def test_splitters_equal_the_patterns(split):
    rng, model = random.Random(1), reference.model_from_merges([], split_steps(split))
    engine = Engine.of(model)
    for _ in range(1200):
        text = random_text(rng)
        assert engine.split(text) == engine.split(text, use_blocks=False) == reference.split(text, model.split), text


@pytest.mark.parametrize("split", ["gpt2", "o200k"])
def test_every_code_point_has_the_same_class_in_both_twins(split):
    from bpe_nbdev.core.unicode_table import RUN_STARTS

    codes = {code for start in RUN_STARTS for code in (max(start - 1, 0), start)} | set(range(0, 0x110000, 97))
    text = "".join(f"a{chr(c)}A{chr(c)}a1{chr(c)}!{chr(c)}\n" for c in sorted(codes)).encode("utf-8", "surrogatepass")
    assert Engine.of(reference.model_from_merges([], (split,))).split(text) == reference.split(text, (split,))


@pytest.mark.parametrize("tie_break", ["id", "first", "bytes"])
@pytest.mark.parametrize("split", ALL_SPLITS)
def test_training_equals_the_reference(split, tie_break):
    rng = random.Random(2)
    for _ in range(12):
        texts = [b"ab", *(random_text(rng, 30, ADDED[:2]) for _ in range(rng.randint(1, 4)))]
        texts += rng.choices(texts, k=rng.randint(0, 2))
        options = {"min_frequency": rng.choice([1, 1, 3]), "max_token_bytes": rng.choice([None, None, 1, 4])}
        options |= {"tie_break": tie_break, "special_tokens": ADDED[:2]}
        expected = reference.train_model(texts, 300, split_steps(split), **options)
        for threads in 1, 2:
            with warnings.catch_warnings(action="ignore"):  # many of these run out of pairs
                tok = Tokenizer.train(sized(texts, small(40)), 300, split=split, threads=threads, **options)
            assert tok.merges == Tokenizer(expected).merges
            assert tok.fingerprint == expected.fingerprint


@pytest.mark.parametrize("merge_count", [3, 9])
def test_the_floor_under_the_counts_changes_nothing(merge_count):
    counts = {b"abcd": 10**6, b"efgh": 9, b"ijkl": 1}  # three merges stay above the floor, and nine do not
    tok = Tokenizer.train(PieceCounts(counts), 256 + merge_count)
    assert tok.merges == reference.learn_merges(counts, merge_count)


@pytest.mark.parametrize("tie_break", ["id", "first", "bytes"])
def test_listing_the_pairs_again_below_the_floor_changes_nothing(tie_break):
    rng, only_bytes = random.Random(11), Engine.of(reference.model_from_merges([]))
    for _ in range(60):
        counts = {bytes(rng.choices(b"aabc", k=rng.randint(1, 60))): rng.choice([1, 2, 9]) for _ in range(5)}
        counts[b"xy"] = 10**7  # this raises the floor
        expected = reference.learn_merges(counts, 60, tie_break=tie_break)
        assert only_bytes.learn(Pieces.of(counts), 60, tie_break=tie_break) == expected


def test_lists_of_many_stretches_and_late_ids_train_like_the_reference():
    rng = random.Random(12)
    for alphabet, merge_count in (b"aab", 30), (b"abcdefgh", 900):
        counts = {bytes(rng.choices(alphabet, k=5000)) + b"a" * 2500: 1}
        learned = Engine.of(reference.model_from_merges([])).learn(Pieces.of(counts), merge_count)
        assert learned == reference.learn_merges(counts, merge_count)


def test_utf8_checking_equals_pythons():
    rng = random.Random(9)
    for text in (random_text(rng) for _ in range(2000)):
        try:
            valid = len(text.decode().encode())
        except UnicodeDecodeError as error:
            valid = error.start
        assert _engine.utf8_prefix(text) == valid


def test_training_can_start_from_another_tokenizer():
    rng, only_bytes = random.Random(3), Engine.of(reference.model_from_merges([]))
    for tie_break in ["id", "first", "bytes"] * 20:
        pieces = Pieces.of({random_text(rng, 40) + b"x": rng.randint(1, 3) for _ in range(3)})
        merges = only_bytes.learn(pieces, 30, tie_break=tie_break)
        base = Engine.of(reference.model_from_merges(merges[:10]))
        assert base.learn(pieces, 20, tie_break=tie_break) == merges[10:]


@pytest.mark.parametrize("make", [trained_model, odd_model])
@pytest.mark.parametrize("split", ALL_SPLITS)
def test_encoding_equals_the_reference(split, make):
    rng = random.Random(4)
    for seed in range(2 if make is trained_model else 25):
        model = replace(make(seed, split), nfc=seed % 5 == 4)
        tok, plain = Tokenizer(model), reference.PlainTokenizer(model)
        texts = [random_text(rng, 60, ADDED * rng.randint(0, 1)) for _ in range(60 if make is trained_model else 8)]
        for allowed in (), "all", list(tok.special_tokens)[:1]:
            options = {"allowed_special": allowed, "drop_missing": True}
            expected = [plain.encode(text, **options) for text in texts]
            assert [tok.encode(text, **options) for text in texts] == expected
            assert tok.encode_batch(texts, **options).tolist() == expected
            assert [tok.decode_bytes(ids) for ids in expected] == [plain.decode_bytes(ids) for ids in expected]
        if split is not CUSTOM and not model.nfc:
            engine = Engine.of(model)
            for text in texts:
                assert engine.encode(text, flags=HEAP_ONLY | DROP_MISSING) == plain.encode(text, drop_missing=True)


def as_read(rng, documents):
    """The documents as a reader might give them: in blocks that end anywhere."""
    return [batch for document in documents for batch in in_blocks(document, rng.randint(1, 900))]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("split", NAMED_SPLITS)
def test_cutting_a_text_into_jobs_changes_nothing(split, threads):
    rng, cuts = random.Random(5), 0
    for seed in range(20):
        model = replace(odd_model(seed, split), nfc=seed % 5 == 4)
        tok = Tokenizer(model).with_special_tokens(bos_token="<bos>", eos_token="<eos>")
        engine, allowed = Engine.of(tok.model), rng.choice([(), "all"])
        documents = [b"".join(random_text(rng, 60, ADDED) for _ in range(n)) for n in (20, 0, 1, 20)]
        choices = encoding.choose(tok.model, allowed_special=allowed, bos=True, eos=True, drop_missing=True)

        work = list(jobs(as_read(rng, documents), 8, Cutter(engine)))
        results = map_in_order(BpeEncoder(engine, choices).do, work, threads)
        options = {"allowed_special": allowed, "bos": True, "eos": True, "drop_missing": True}
        assert [i for ids, *_ in results for i in ids.tolist()] == [
            i for d in documents for i in tok.encode(d, **options)
        ]
        cuts += len(work) - len(documents)

        work = jobs(as_read(rng, documents), 8, Cutter(engine, for_counting=True))
        counted = Pieces.add_up(counting._Counting(engine, in_order=True).do(job).pieces for job in work)
        assert list(counted.items()) == list(count_pieces(documents, tok.model).items())
    assert cuts > 100


@pytest.mark.parametrize("split", ["none", "llama3"])
def test_a_long_text_is_the_same_on_any_number_of_threads(split):
    rng, tok = random.Random(6), Tokenizer(trained_model(0, split))
    text = b"".join(rng.choices([random_text(rng, 60, ADDED) for _ in range(500)], k=40_000))
    assert len(text) > 3 << 20
    expected = tok.encode(text, allowed_special="all")
    for threads in 1, 2:
        assert tok.encode_array(text, threads=threads, allowed_special="all").tolist() == expected
        batch = tok.encode_batch([b"x", text, b""], threads=threads, allowed_special="all")
        assert batch.tolist() == [[120], expected, []]
        assert tok.count(text, threads=threads, allowed_special="all") == len(expected)


@pytest.mark.parametrize(("word_length", "words"), [(8, 1_300_000), (250, 70_000)])  # too many; too long together
def test_the_cache_stays_right_when_it_fills_up(word_length, words):
    rng, letters = np.random.default_rng(7), np.frombuffer(b"abcdefghijklmnop", np.uint8)
    pairs = [(int(left), int(right)) for left in letters for right in letters]
    # Every two letters can be crossed, so that no word is cut, but few merge, so that the records are long.
    merges = [(97, 97), *((left, 256) for left in letters.tolist())]
    merges += [(left, 257 + right - 97) for left, right in pairs]
    engine = Engine.of(reference.model_from_merges(merges, ("gpt2",)))
    rows = rng.choice(letters, (words, word_length))
    rows[:, 0] = ord(" ")
    text = np.concatenate([rows, rows[:1000], rows[-1000:]]).tobytes()
    assert np.array_equal(engine.encode_many([text])[0], engine.encode_many([text], flags=HEAP_ONLY)[0])


def test_ids_are_the_same_before_and_after_the_trie_is_built():
    rng = random.Random(10)
    model = Tokenizer.train(bytes(rng.choices(b"ab", k=20_000)), 1000, split="none").model
    texts = [bytes(rng.choices(b"ab", k=length)) for length in [40] * 200 + [5000] * 8]
    expected = [Engine.of(model).encode(text, flags=HEAP_ONLY) for text in texts]
    assert list(map(Engine.of(model).encode, texts)) == expected
    for _ in range(20):  # threads that all want it at once, having let go of the lock
        assert list(map_in_order(Engine.of(model).encode, texts[200:], 4)) == expected[200:]


@pytest.mark.parametrize("depth", [200, 300, 3000])
def test_vocabularies_that_defeat_the_seam_search_fall_back_on_the_heap(depth):
    chain = [(97, 98), *((97, 255 + rank) for rank in range(1, depth))]  # ab, aab, aaab, ...
    doubling = [(97, 97), *((255 + rank, 255 + rank) for rank in range(1, 12))]
    for merges in chain, doubling:
        text = b"a" * 5000 + b"b" + b"a" * depth + b"b"
        model = replace(reference.model_from_merges(merges), whole_pieces=True)  # so that the trie is built at once
        assert Tokenizer(model).encode(text) == reference.encode(text, 0, merges)


@pytest.fixture(scope="module", params=["", "-DBPE_PORTABLE"])
def program(request, tmp_path_factory):
    """The exported program, compiled once. It serves any vocabulary saved over its own."""
    folder = tmp_path_factory.mktemp("c")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", f"cc -Wall -Wextra -pedantic -Werror {request.param}")
        return CompiledTokenizer(Tokenizer.from_merges([]), folder), folder / "export" / "tokenizer.bpe"


@pytest.mark.parametrize("split", NAMED_SPLITS)
def test_the_exported_c_equals_the_reference(split, program):
    rng, (compiled, vocabulary) = random.Random(8), program
    for model in [trained_model(1, split), *(odd_model(seed, split) for seed in range(6))]:
        Tokenizer(model).save(vocabulary)
        plain, texts = reference.PlainTokenizer(model), [random_text(rng, 60, ADDED) for _ in range(15)]
        for allowed in (), "all":
            expected = [plain.encode(text, allowed_special=allowed, drop_missing=True) for text in texts]
            assert compiled.encode(texts, bool(allowed)) == expected
            assert compiled.decode(expected) == [plain.decode_bytes(ids) for ids in expected]


def test_crosscheck_notices_a_fault_in_the_library_itself(monkeypatch):
    tok = Tokenizer.from_merges([(97, 98)])
    monkeypatch.setattr(Tokenizer, "encode", lambda self, text, **_: list(text))
    difference = crosscheck(tok, [b"x", b"cab"]).engines["c"].difference
    assert (difference.source, difference.text_number, difference.position) == ("tok.encode", 1, 1)
    assert (difference.expected, difference.found) == ([256], [97, 98])


@pytest.mark.parametrize("seed", range(6))
def test_cuts_between_wide_characters_change_no_id(seed):
    rng = random.Random(seed)
    letters = [letter.encode() for letter in "中丮丯文斈あい😀😁é a"] + [b"\xe4", b"\xb8", b"\xe4\xb8"][: seed % 3 * 2]
    words = [b"".join(rng.choices(letters, k=rng.randint(1, 3))) for _ in range(25)]
    model = reference.train_model([b"".join(rng.choices(words, k=2)) for _ in range(60)], 266 + 15 * seed)
    for _ in range(100):
        text = b"".join(rng.choices([*words, *letters], k=rng.randint(5, 30)))
        assert Tokenizer(model).encode(text) == reference.PlainTokenizer(model).encode(text), text


@pytest.mark.parametrize("seed", range(4))
def test_runs_of_tokens_too_long_for_the_trie_give_the_ids_of_the_heap(seed):
    rng, units = random.Random(seed), [b"a", b"ab", b"=", b"abc", b"aab"]
    runs = [unit * rng.choice([512, 700, 2048]) for unit in units]
    engine = Engine.of(Tokenizer.train(runs, 296, split="none", tie_break=rng.choice(["id", "first"])).model)
    assert max(map(len, engine.model.tokens())) > 255
    for _ in range(30):
        text = b"".join(rng.choice(units) * rng.choice([1, 2, 300, 5001]) for _ in range(rng.randint(1, 4)))
        assert engine.encode(text) == engine.encode(text, flags=HEAP_ONLY)
