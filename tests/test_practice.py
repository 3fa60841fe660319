"""The checkers for a reader's own trainer and encoder pass what is right, and find a small case for what is wrong."""

from collections import Counter
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

import bpe_nbdev
from bpe_nbdev.reference import build_vocab, check_encoder, check_trainer, learn_merges, replace_pair


def right_merges(text, vocab_size):
    return bpe_nbdev.train_bpe(text, vocab_size)[1]


def right_ids(text, merges):
    return bpe_nbdev.encode(text, 0, merges)


def trainer(start=str.encode, count=lambda ids: Counter(pairwise(ids)), replace=replace_pair, least=1):
    """A trainer that is right unless a part of it is swapped."""

    def train(text, vocab_size):
        ids, merges = list(start(text)), []
        while 256 + len(merges) < vocab_size and max((counts := count(ids)).values(), default=0) >= least:
            merges.append(min(counts, key=lambda pair: (-counts[pair], pair)))
            ids = replace(ids, merges[-1], 255 + len(merges))
        return merges

    return train


def encoder(start=str.encode, choose=min, replace=replace_pair):
    """An encoder that is right unless a part of it is swapped."""

    def encode(text, merges):
        ids = list(start(text))
        while ranks := [merges.index(pair) for pair in pairwise(ids) if pair in merges]:
            rank = choose(ranks)
            ids = replace(ids, merges[rank], 256 + rank)
        return ids

    return encode


def from_the_right(ids, pair, new_id):
    return replace_pair(ids[::-1], pair[::-1], new_id)[::-1]


def longest_first(text, merges):
    vocab, data, ids = build_vocab(merges), text.encode(), []
    while data:
        fits = [i for i in (data[0], *range(256, len(vocab))) if data.startswith(vocab[i])]
        ids.append(max(fits, key=lambda i: len(vocab[i])))
        data = data[len(vocab[ids[-1]]) :]
    return ids


def whole_text_first(text, merges):
    vocab = build_vocab(merges)
    return [vocab.index(text.encode())] if text.encode() in vocab else encoder()(text, merges)


def by_words(text, vocab_size):
    return learn_merges(Counter(text.encode().split()), vocab_size - 256)


WRONG_TRAINERS = {  # each with the bytes of the shortest text that shows its mistake
    "code points": (trainer(start=lambda text: map(ord, text)), 2),
    "stops at single pairs": (trainer(least=2), 2),
    "skips the last pair": (trainer(count=lambda ids: Counter(pairwise(ids[:-1]))), 2),
    "counts a pair once": (trainer(count=lambda ids: Counter(set(pairwise(ids)))), 4),
    "replaces from the right": (trainer(replace=from_the_right), 3),
    "splits": (by_words, 2),
    "one merge too many": (lambda text, size: trainer()(text, size + 1), 2),
    "folds case": (trainer(start=lambda text: text.lower().encode()), 2),
    "reads only so far": (trainer(start=lambda text: text.encode()[:20]), 21),
    "returns nothing": (lambda text, size: None, 0),
}
WRONG_ENCODERS = {
    "code points": (encoder(start=lambda text: map(ord, text)), 2),
    "leftmost pair": (encoder(choose=lambda ranks: ranks[0]), 3),
    "highest rank": (encoder(choose=max), 3),
    "replaces from the right": (encoder(replace=from_the_right), 3),
    "longest first": (longest_first, 3),
    "whole text first": (whole_text_first, 3),
    "strips": (encoder(start=lambda text: text.strip().encode()), 1),
    "stops at a NUL": (encoder(start=lambda text: text.encode().partition(b"\0")[0]), 1),
    "changes line ends": (encoder(start=lambda text: text.replace("\r\n", "\n").encode()), 2),
    "uses up its merges": (lambda text, merges: merges.clear() or list(text.encode()), 2),
    "returns bytes": (lambda text, merges: [bytes([byte]) for byte in text.encode()], 1),
}


@pytest.mark.parametrize(
    "train",
    [trainer(), bpe_nbdev.reference.train_bpe, lambda text, size: dict.fromkeys(trainer()(text, size))],
    ids=["list", "with the vocabulary", "dictionary"],
)
def test_a_right_trainer_passes(train):
    verdict = check_trainer(train)
    assert verdict and verdict.case is None and str(verdict).startswith("Right in all")


def test_a_right_encoder_passes():
    assert check_encoder(lambda text, merges: np.array(encoder()(text, merges), np.uint32))


@pytest.mark.parametrize("name", WRONG_TRAINERS)
def test_a_wrong_trainer_is_shown_the_shortest_text(name):
    train, length = WRONG_TRAINERS[name]
    verdict = check_trainer(train)
    text, vocab_size = verdict.case
    assert not verdict and len(text.encode()) == length
    assert train(text, vocab_size) != right_merges(text, vocab_size)
    assert all(train(text, smaller) == right_merges(text, smaller) for smaller in range(256, vocab_size))
    assert f"train({text!r}, {vocab_size})\n  should give {right_merges(text, vocab_size)}" in str(verdict)


@pytest.mark.parametrize("name", WRONG_ENCODERS)
def test_a_wrong_encoder_is_shown_the_shortest_text(name):
    encode, length = WRONG_ENCODERS[name]
    verdict = check_encoder(encode)
    text, merges = verdict.case
    assert not verdict and len(text.encode()) == length and len(merges) <= 3
    assert encode(text, list(merges)) != right_ids(text, merges)
    assert f"encode({text!r}, {merges})\n  should give {right_ids(text, merges)}" in str(verdict)


def test_merges_are_taken_out_of_a_large_case():
    def few_merges(text, merges):
        return encoder()(text, merges[:6])

    text, merges = check_encoder(few_merges).case
    assert len(merges) == 7 and few_merges(text, merges) != right_ids(text, merges)


@pytest.mark.parametrize("rule", ["first", "bytes"])
def test_the_advice_on_ties_works(rule):
    def train(text, vocab_size):
        return learn_merges({text.encode(): 1}, vocab_size - 256, tie_break=rule)

    assert f'tie_break="{rule}"' in str(check_trainer(train))
    assert check_trainer(train, tie_break=rule)


def test_an_error_is_reported_with_its_case():
    verdict = check_encoder(lambda text, merges: list(text.encode("ascii")) and encoder()(text, merges))
    assert verdict.case == ("é", []) and "raises UnicodeEncodeError" in str(verdict)


def test_a_result_of_another_shape_gets_a_short_report():
    verdict = check_trainer(lambda text, size: bpe_nbdev.train_bpe(text, size)[::-1])
    assert verdict.case == ("", 256) and len(str(verdict)) < 600


def test_a_function_without_a_signature_is_tried():
    assert "raises TypeError" in str(check_encoder(max))


def test_bad_arguments_are_refused():
    for call in partial(check_trainer, []), partial(check_trainer, lambda text: []):
        with pytest.raises(TypeError, match=r"takes \(text, vocab_size\)"):
            call()
    with pytest.raises(TypeError, match=r"takes \(text, merges\)"):
        check_encoder(bpe_nbdev.encode)
    with pytest.raises(ValueError, match="unknown tie_break"):
        check_trainer(trainer(), tie_break="last")


@pytest.mark.parametrize("check", [check_trainer, check_encoder])
def test_a_function_that_returns_nothing_is_not_said_to_raise(check):
    assert "but it gives None" in repr(check(lambda text, argument: None))
