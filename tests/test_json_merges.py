"""The C reader of a tokenizer.json's merges gives what the plain reader gives, or gives up."""

import json
import random

import numpy as np
import pytest

from bpe_nbdev import _engine
from bpe_nbdev.formats.spelling import merge_triples

LETTERS = ["a", "b", "Ġ", '"', "\\", "\n", "😀"]


def random_file(rng):
    names = sorted({"".join(rng.choices(LETTERS, k=rng.randint(1, 3))) for _ in range(60)} | {"a", "b", "ab"})
    vocab = dict(zip(names, rng.sample(range(1000), len(names)), strict=True))
    pairs = [[left, right] for left in names for right in names if left + right in vocab]
    merges = [rng.choice([pair, " ".join(pair)]) for pair in rng.choices(pairs, k=8)]
    other = {"merges": [1.5, None], "model": {"vocab": "no"}}
    file = {"before": other, "model": {"type": "BPE", "vocab": vocab, "merges": merges, "after": other}, "end": []}
    return json.dumps(file, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 2])).encode()


def agrees(data):
    """Whether the C took the file. If it did, and the rest is JSON, the result must be the plain one."""
    if (found := _engine.json_merges(data)) is None:
        return False
    ids, start, end = found
    try:
        rest = json.loads(data[:start] + b"[]" + data[end:])
    except ValueError:
        return False
    whole = json.loads(data)
    expected = merge_triples(whole["model"]["merges"], whole["model"]["vocab"])
    assert merge_triples(np.frombuffer(ids, np.uint32).reshape(-1, 3), {}).tolist() == expected.tolist()
    assert rest == whole | {"model": whole["model"] | {"merges": []}}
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
        f'"vocab": {{"a": 0.5, "aa": 1}}, {MERGES}',
        f'"vocab": {{"a": 4294967296, "aa": 1}}, {MERGES}',
        '"vocab": {"a": 0, "a a": 1, "aa a": 2}, "merges": ["a a a"]',
    ],
)
def test_it_gives_up_where_python_would_read_otherwise(model):
    assert agrees(f'{{"model": {{{VOCAB}, {MERGES}}}}}'.encode())
    assert _engine.json_merges(f'{{"model": {{{model}}}}}'.encode()) is None
