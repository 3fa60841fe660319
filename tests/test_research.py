"""The guarantees of extending, pruning, truncating and superwords, on awkward texts and vocabularies."""

import random
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pydoc_data.topics import topics

import pytest
from corpus_tools import sized, small
from generators import ADDED, NAMED_SPLITS, later_models, odd_model, phrase_model, phrase_text, random_text

from bpe_nbdev import PieceCounts, Tokenizer, crosscheck
from bpe_nbdev.core.heap import merge_with_heap
from bpe_nbdev.core.model import NO_ID, build_model
from bpe_nbdev.core.pairs import count_pairs
from bpe_nbdev.core.pipeline import PlainTokenizer, count_pieces
from bpe_nbdev.engine import Engine
from bpe_nbdev.training.anatomy import NO_MERGE, last_merges, unreachable_ids

PROSE = list(topics.values())[:40]
SEEDS = range(12)
a, b, c, d, e = b"abcde"


@pytest.fixture
def quietly():
    """Small random corpora run out of pairs, and hold bytes that odd vocabularies lack."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(no pair was left|were not counted|go unused)")
        yield


def texts_for(model, seed):
    """Texts that the model can encode, some of them rich in its own tokens."""
    rng = random.Random(seed)
    lacking = bytes(byte for byte in range(256) if model.byte_ids[byte] == NO_ID)
    long_tokens = [token for token in model.tokens() if len(token) > 1]
    texts = [random_text(rng, 60, ADDED) for _ in range(8)] + [b"".join(rng.choices(long_tokens, k=40)), b"ab"]
    return [text.translate(None, lacking) for text in texts]


def plainly_unreachable(model):
    encoders = PlainTokenizer(model), PlainTokenizer(replace(model, whole_pieces=False))
    ordinary = {i for i, token in enumerate(model.tokens()) if token} - {token.id for token in model.added}
    return {i for i in ordinary if all(plain.encode_piece(model.token(i), True) != [i] for plain in encoders)}


def plainly_extended(model, texts, merge_count):
    """Encode everything afresh for each merge, and take the commonest pair that is not a token yet."""
    pieces, tokens, merges = count_pieces(texts, model), model.tokens(), model.merges.tolist()
    for _ in range(merge_count):
        flat = build_model(tokens, merges)
        plain = PlainTokenizer(
            replace(model, token_data=flat.token_data, token_offsets=flat.token_offsets, merges=flat.merges)
        )
        counts = {}
        for piece, weight in pieces.items():
            for (left, right), count in count_pairs(plain.encode_piece(piece)).items():
                if tokens[left] + tokens[right] not in tokens:
                    counts[left, right] = counts.get((left, right), 0) + count * weight
        if counts:
            left, right = min(counts, key=lambda pair: (-counts[pair], pair))
            merges.append([left, right, len(tokens)])
            tokens.append(tokens[left] + tokens[right])
    return merges


def test_continuing_a_saved_tokenizer_gives_the_reference_merges(shared_data, tmp_path):
    corpus, options = shared_data / "cs336" / "corpus.en", {"tie_break": "bytes"}
    Tokenizer.train(corpus, 357, split="gpt2", special_tokens=["<|endoftext|>"], **options).save(tmp_path / "tok.bpe")
    tok = Tokenizer.load(tmp_path / "tok.bpe").extend(corpus, 500, **options)
    lines = (shared_data / "cs336" / "train-bpe-reference-merges.txt").read_text("utf-8").splitlines()
    expected = [[part.replace("Ġ", " ").encode("latin-1") for part in line.split(" ")] for line in lines]
    assert len(expected) == 243 and tok.eos_id == 356
    assert [list(map(tok.token_bytes, pair)) for pair in tok.merges] == expected


@pytest.mark.parametrize("tie_break", ["id", "first", "bytes"])
@pytest.mark.parametrize("split", NAMED_SPLITS)
def test_extending_equals_training_for_longer(split, tie_break, quietly):
    for seed in range(4):
        rng = random.Random(seed)
        texts = [random_text(rng, 60, ADDED) for _ in range(8)]
        options = {"tie_break": tie_break, "min_frequency": rng.randint(1, 2), "max_token_bytes": rng.choice([None, 5])}
        short, long = (
            Tokenizer.train(texts, size, split=split, special_tokens=ADDED[:3], **options)
            for size in (rng.randint(259, 300), 340)
        )
        extended = short.extend(texts, 340, **options)
        assert extended.special_tokens == short.special_tokens
        assert [token for i, token in enumerate(extended.vocab) if extended.byte_lengths[i]] == long.vocab[:-3]


@pytest.mark.parametrize("split", NAMED_SPLITS)
def test_extending_any_vocabulary(split, quietly):
    for seed in SEEDS:
        old = Tokenizer(odd_model(seed, split))
        texts = texts_for(old.model, seed)
        new = old.extend(texts, old.vocab_size + 12)
        assert new.model.merges.tolist() == plainly_extended(old.model, texts, 12)
        assert new.vocab[: old.vocab_size] == old.vocab and new.model.added == old.model.added
        assert plainly_unreachable(new.model) == plainly_unreachable(old.model) == set(unreachable_ids(new.model))
        spellings = new.new_token_spellings(old)
        assert {i: old.decode_bytes(ids) for i, ids in spellings.items()} == dict(
            list(enumerate(new.vocab))[old.vocab_size :]
        )
        for text in texts_for(old.model, seed + 100):
            assert [part for i in new.encode(text) for part in spellings.get(i, [i])] == old.encode(text)


def test_new_special_tokens_are_boundaries_and_come_last():
    old = Tokenizer.train("ab<s>ab", 258, special_tokens=["<s>"])
    new = old.extend("cd<t>" * 5, 260, special_tokens=iter(["<s>", "<t>"]))
    assert new.vocab[256:] == [b"ab", b"<s>", b"cd", b"<t>"] and new.special_tokens == {"<s>": 257, "<t>": 259}


def test_counts_and_executors_stand_in_for_the_corpus():
    old, counts = Tokenizer.train(PROSE[:10], 500), PieceCounts.from_corpus(PROSE)
    with ThreadPoolExecutor(2) as pool:
        assert old.extend(counts, 600) == old.extend(iter(PROSE), 600, executor=pool) == old.extend(PROSE, 600)
        assert old.prune(counts, 400) == old.prune(iter(PROSE), 400, executor=pool) == old.prune(PROSE, 400)
    with pytest.warns(UserWarning, match="max_memory"):
        assert old.extend(PROSE, 550, max_memory="20kB") != old.extend(PROSE, 550)


def test_pieces_with_bytes_that_the_vocabulary_lacks_are_reported():
    old = Tokenizer(build_model([b"a", b"b", b" "], [], split=("gpt2",)))
    with pytest.warns(UserWarning, match="2 of the corpus's pieces .* 0x63"):
        assert old.extend("ab bac bac", 4).vocab[3] == b"ab"


def test_the_last_merge_of_a_token_joins_what_is_left_without_it():
    for model in [*(odd_model(seed, "none") for seed in SEEDS), later_models(0)["sentencepiece"]]:
        plain = PlainTokenizer(replace(model, whole_pieces=False))
        for token_id, rank in enumerate(last_merges(Engine.of(model)).tolist()):
            token = model.token(token_id)
            is_merged = plain.encode_piece(token, True) == [token_id] != plain.start_ids(token)
            assert (rank != NO_MERGE) == is_merged
            if is_merged:
                others = {pair: rule for pair, rule in plain.rules.items() if rule[1] != token_id}
                assert [*merge_with_heap(plain.start_ids(token), others), token_id] == model.merges[rank].tolist()


def test_pruning_keeps_the_parts_of_what_stays():
    tok, new_ids = Tokenizer.from_merges([(a, b), (c, d), (256, e)]).prune("abe", 258)
    assert new_ids == {i: i for i in range(257)} | {258: 257}
    assert (tok.encode("abe"), tok.encode("cd")) == ([257], [c, d])


def test_the_parts_of_a_pruned_token_inherit_its_uses():
    tok = Tokenizer.from_merges([(a, b), (c, d), (256, e), (256, c)])
    assert tok.prune(["abe"] * 2 + ["abc"] * 2 + ["cd"] * 3, 257)[0].vocab[256:] == [b"ab"]
    assert tok.prune(["abe"] * 2 + ["abc"] * 2 + ["cd"] * 5, 257)[0].vocab[256:] == [b"cd"]


@pytest.mark.parametrize("split", ["none", "gpt2", "llama3"])
@pytest.mark.parametrize("how", ["prune", "truncate"])
def test_shrinking_any_vocabulary(how, split):
    for seed in range(30):
        model = odd_model(seed, split)
        old = Tokenizer(replace(model, eos_id=model.added[0].id if model.added else None))
        texts, smallest = texts_for(model, seed), int((model.byte_ids != NO_ID).sum()) + len(model.added)
        useless = plainly_unreachable(model) | {i for i, token in enumerate(old.vocab) if not token}
        for size in smallest, random.Random(seed).randint(smallest, old.vocab_size), old.vocab_size - len(useless):
            new, new_ids = old.prune(texts, size) if how == "prune" else old.truncate(size)
            assert list(new_ids.values()) == list(range(size)) and list(new_ids) == sorted(new_ids)
            assert new.vocab == [old.vocab[i] for i in new_ids] and new.eos_id == new_ids.get(old.eos_id)
            assert new.special_tokens == {token: new_ids[i] for token, i in old.special_tokens.items()}
            if size <= old.vocab_size - len(useless):
                assert not plainly_unreachable(new.model) and all(new.vocab)
            for text in texts:
                before, after = old.encode(text), new.encode(text)
                assert new.decode_bytes(after) == old.decode_bytes(before)
                if size == old.vocab_size - len(useless):
                    assert after == [new_ids[i] for i in before]
        assert old.truncate(old.vocab_size)[0] == old


@pytest.mark.parametrize("size", [258, 259, 400, 700])
def test_truncating_equals_training_for_less(size):
    options = {"bos_token": "<s>", "pad_token": "<pad>"}
    assert Tokenizer.train(PROSE, 700, **options).truncate(size)[0] == Tokenizer.train(PROSE, size, **options)


def test_truncating_goes_by_rank_and_not_by_id():
    tok = Tokenizer(build_model([b"a", b"b", b"ab", b"ba"], [(1, 0, 3), (0, 1, 2)]))
    assert tok.truncate(3)[1] == {0: 0, 1: 1, 3: 2}


@pytest.mark.parametrize("split", NAMED_SPLITS)
def test_superwords_are_words_and_then_a_fresh_encoding(split, quietly):
    for seed in range(4):
        rng = random.Random(seed)
        texts = [random_text(rng, 60) for _ in range(8)]
        words = Tokenizer.train(texts, 280, split=["superword", split] if split in ("none", "gpt2") else split)
        tok = Tokenizer.train(iter(texts), 300, split=split, superword_after=280)
        expected = plainly_extended(replace(words.model, split=("superword",)), texts, 300 - words.vocab_size)
        assert tok.model.merges.tolist() == expected and not plainly_unreachable(tok.model)


@pytest.mark.parametrize("split", [("superword",), (), ("gpt2",)])
def test_encoding_words_and_then_phrases_equals_the_reference(split):
    for seed in range(8):
        rng, model = random.Random(seed), replace(phrase_model(seed), split=split)
        assert any(re.search(rb"[a-z] ", token) for token in model.tokens())
        tok, plain = Tokenizer(model), PlainTokenizer(model)
        for text in [phrase_text(rng, most) for most in (1, 3, 10, 30, 100, 600)] + [random_text(rng)]:
            assert tok.encode(text) == plain.encode(text), (seed, text)


def test_a_phrase_may_be_part_of_an_earlier_merge():
    of, space_a, phrase = 256, 257, 259
    pairs = [(111, 102, of), (32, 97, space_a), (phrase, 33, 258), (of, space_a, phrase)]
    model = build_model([*(bytes([byte]) for byte in range(256)), b"of", b" a", b"of a!", b"of a"], pairs)
    for shift in range(3):  # so that a lane would end at each place
        assert Tokenizer(model).encode("c" * shift + "of a!" * 20) == [c] * shift + [258] * 20


@pytest.mark.parametrize("tie_break", ["id", "first", "bytes"])
def test_runs_of_common_pairs_give_the_merges_of_the_whole_text(tie_break, quietly):
    for seed in range(12):
        rng = random.Random(seed)
        texts = [phrase_text(rng, 60) + random_text(rng, 20) for _ in range(20)] * rng.choice([1, 1, 9])
        options = {"tie_break": tie_break, "min_frequency": rng.choice([1, 1, 4])}
        options["max_token_bytes"] = rng.choice([None, 5])  # which makes the first floor too high
        words = Tokenizer(replace(Tokenizer.train(texts, 275, **options).model, split=("superword",)))
        size = 275 + rng.choice([1, 5, 30, 3000])
        sources = {"first": sized(texts[:7], small(300)), "second": texts[7:]}
        tok = Tokenizer.train(sources, size, superword_after=275, threads=2, **options)
        assert tok == words.extend(texts, size, **options), seed


def test_weights_give_the_same_merges_however_the_text_is_cut_into_jobs():
    weights = {"first": 1, "second": 2.37}
    texts = {"first": PROSE[:20], "second": PROSE[20:]}
    in_jobs = {name: sized(documents, small(2000)) for name, documents in texts.items()}
    assert Tokenizer.train(in_jobs, 2000, weights=weights, threads=2) == Tokenizer.train(texts, 2000, weights=weights)


def test_superwords_cross_spaces_and_lines_and_run_in_c():
    texts = ["<s>".join(PROSE[:20]), *PROSE[20:]]
    tok = Tokenizer.train(texts, 1500, superword_after=1000, bos_token="<s>", special_tokens=["<|endoftext|>"])
    assert (tok.eos_id, tok.bos_id) == (1498, 1499)
    assert b" of the" in tok.vocab and any(b".\n\nT" in token for token in tok.vocab)
    assert all(tok.encode(token) == [i] for i, token in enumerate(tok.vocab[:1498]))
    assert crosscheck(tok, PROSE[:5], ["c"]).ok


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda tok: tok.extend("abc", 257), ValueError, "at least 258"),
        (lambda tok: tok.extend("abc", 258, special_tokens=["<t>"]), ValueError, "at least 259"),
        (lambda tok: tok.extend("abc", 10**9), ValueError, "at most"),
        (lambda tok: tok.extend("abc", 300.0), TypeError, "whole number"),
        (lambda tok: tok.extend("<s>", 300), ValueError, "empty"),
        (lambda tok: tok.extend("abc", 300, special_tokens={"<t>": 299}), TypeError, "with_special_tokens"),
        (lambda tok: tok.extend(PieceCounts({"a": 1}, split="gpt2"), 300), ValueError, "split gpt2"),
        (lambda tok: tok.new_token_spellings("tok.bpe"), TypeError, "Tokenizer"),
        (lambda tok: tok.prune("abc", 256), ValueError, "at least 257"),
        (lambda tok: tok.prune("abc", 259), ValueError, "use extend"),
        (lambda tok: tok.prune("", 257), ValueError, "empty"),
        (lambda tok: tok.truncate(-1), ValueError, "at least"),
        (lambda tok: tok.truncate("257"), TypeError, "whole number"),
        (lambda tok: tok.train("abc", 300, superword_after=255), ValueError, "at least 256"),
        (lambda tok: tok.train("abc", 300, superword_after=299, eos_token="<s>"), ValueError, "below 299"),
        (lambda tok: tok.train(PieceCounts({"a": 1}), 300, superword_after=280), ValueError, "need the text"),
    ],
)
def test_impossible_requests(call, error, message):
    with pytest.raises(error, match=message):
        call(Tokenizer.train("abab", 258, special_tokens=["<s>"]))
