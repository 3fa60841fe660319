"""The C reader of a tokenizer.json's merges gives what the plain reader gives, or gives up."""

import json
import random

import numpy as np
import pytest

from bpe_nbdev import _engine
from bpe_nbdev.core.model import AddedToken
from bpe_nbdev.formats.spelling import FlatTokens, by_id, merge_triples, names_by_id, vocabulary_of

LETTERS = ["a", "b", "Ġ", '"', "\\", "\n", "\0", "😀"]


def random_file(rng):
    names = sorted({"".join(rng.choices(LETTERS, k=rng.randint(1, 3))) for _ in range(60)} | {"a", "b", "ab"})
    vocab = dict(zip(names, rng.choice([rng.sample(range(1000), len(names)), range(len(names))]), strict=True))
    pairs = [[left, right] for left in names for right in names if left + right in vocab]
    merges = [rng.choice([pair, " ".join(pair)]) for pair in rng.choices(pairs, k=8)]
    other = {"merges": [1.5, None], "model": {"vocab": "no"}}
    file = {"before": other, "model": {"type": "BPE", "vocab": vocab, "merges": merges, "after": other}, "end": []}
    return json.dumps(file, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 2])).encode()


def agrees(data):
    """Whether the C took the file. If it did, and the rest is JSON, the result must be the plain one."""
    try:
        if (found := _engine.json_merges(data)) is None:
            return False
        names, name_ids, ids, rest = *found[:3], json.loads(found[3])
    except ValueError:
        return False
    whole = json.loads(data)
    expected = merge_triples(whole["model"]["merges"], whole["model"]["vocab"])
    assert merge_triples(np.frombuffer(ids, np.uint32).reshape(-1, 3), {}).tolist() == expected.tolist()
    vocab = vocabulary_of(names, np.frombuffer(name_ids, np.uint32))
    assert list(vocab.items()) == list(whole["model"]["vocab"].items())
    assert rest == whole | {"model": whole["model"] | {"vocab": None, "merges": None}}
    return True


def test_usual_files_are_taken_and_damaged_ones_never_misread():
    rng, taken = random.Random(0), []
    for _ in range(150):
        assert agrees(data := random_file(rng))
        for _ in range(40):
            place = rng.randrange(len(data))
            inserted = bytes(rng.choices(b' "[]{},:ab0.\\\xff', k=rng.randrange(2)))
            taken.append(agrees(data[:place] + inserted + data[place + rng.randrange(3) :]))
        assert not agrees(data[: rng.randrange(len(data))])
    assert 0.1 < np.mean(taken) < 0.9


VOCAB, MERGES = '"vocab": {"a": 0, "aa": 1}', '"merges": ["a a"]'


@pytest.mark.parametrize(
    "model",
    [
        f"{MERGES}, {VOCAB}",
        f"{VOCAB}, {MERGES}, {MERGES}",
        f"{VOCAB}, {MERGES}, {VOCAB}",
        f'{VOCAB}, {MERGES}}}, "model": {{"type": 1',
        f'"vocab": {{"a": 0, "aa": 1, "a": 2}}, {MERGES}',
        f'"vocab": {{"a": 0, "aa": 01}}, {MERGES}',
        f'"vocab": {{"a": 0.5, "aa": 1}}, {MERGES}',
        f'"vocab": {{"a": 4294967296, "aa": 1}}, {MERGES}',
        '"vocab": {"a": 0, "a a": 1, "aa a": 2}, "merges": ["a a a"]',
    ],
)
def test_it_gives_up_where_python_would_read_otherwise(model):
    assert agrees(f'{{"model": {{{VOCAB}, {MERGES}}}}}'.encode())
    assert _engine.json_merges(f'{{"model": {{{model}}}}}'.encode()) is None


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(60))
def test_a_vocabulary_in_order_answers_as_a_dictionary_does(seed):
    rng = random.Random(seed)
    texts = list(dict.fromkeys("".join(rng.choices(LETTERS, k=rng.randint(1, 3))) for _ in range(60)))
    names = texts[:20]
    plain = {name: token_id for token_id, name in enumerate(names)}
    vocab = vocabulary_of(names, np.arange(20, dtype=np.uint32))
    asked = [*texts, "", "\ud800"]
    assert list(map(vocab.get, asked)) == list(map(plain.get, asked))
    ids = {names[3]: 3, texts[20]: 20, texts[21]: 21} | {
        rng.choice(texts): rng.randrange(18, 24) for _ in range(seed % 3)
    }
    added = {text: AddedToken(token_id) for text, token_id in ids.items()}
    assert outcome(names_by_id, vocab, added) == outcome(by_id, plain | ids, "")


@pytest.mark.parametrize("seed", range(30))
def test_flat_tokens_are_replaced_as_those_of_a_list_are(seed):
    rng = random.Random(seed)
    listed = [rng.randbytes(rng.randrange(3)) for _ in range(12)]
    flat = FlatTokens(b"".join(listed), np.array(list(map(len, listed))))
    owners = [token_id for token_id, token in enumerate(listed) for _ in token]
    assert [flat.ids_at(np.array([place])) for place in range(len(owners))] == [{owner} for owner in owners]
    for token_id in rng.sample(range(12), seed % 13):
        assert flat[token_id] == listed[token_id]
        flat.replaced[token_id] = listed[token_id] = rng.randbytes(rng.randrange(4))
    data, lengths = flat.joined()
    assert (data, lengths.tolist()) == (b"".join(listed), list(map(len, listed)))
