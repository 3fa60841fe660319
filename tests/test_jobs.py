"""The one rule that makes jobs, against a plain twin that takes a document at a time."""

import random

import pytest
from corpus_tools import in_blocks

from bpe_nbdev import Tokenizer, _engine
from bpe_nbdev.corpus.batches import TextBatch
from bpe_nbdev.engine.jobs import Cutter, documents_in, jobs

ENGINE = Tokenizer.from_merges([], split="gpt2")._engine


def plain_jobs(documents, size, overhead, may_cut):
    """In text of letters and spaces, a safe place is a space after a letter."""
    made, room = [[]], size
    for text in documents:
        while True:
            places = (at for at in range(max(room, 1), len(text)) if text[at - 1 : at + 1] == b"a ")
            cut = next(places, len(text)) if may_cut else len(text)
            made[-1].append(text[:cut])
            if cut >= room:
                made, room = [*made, []], size
            else:
                room -= cut + overhead
            text = text[cut:]
            if not text:
                break
    return [job for job in made if job]


def in_any_form(rng, documents):
    remaining = list(documents)
    while remaining:
        count = rng.randrange(6)
        some, remaining = remaining[: count or 1], remaining[count or 1 :]
        data = b"|".join(some)
        if not count:
            yield from in_blocks(data, rng.choice([1, 50, 3000]))
        else:
            buffer = TextBatch(data, _engine.offsets_between(data, b"|"))
            yield rng.choice([buffer, TextBatch(some), TextBatch([text.decode() for text in some])])


@pytest.mark.parametrize("may_cut", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_jobs_depend_on_the_text_alone(seed, may_cut):
    rng = random.Random(seed)
    documents = [bytes(rng.choices(b"aaaa ", k=rng.choice([0, 0, 1, 9, 70, 5000]))) for _ in range(25)]
    size, overhead = rng.choice([1, 30, 700]), rng.choice([0, 8, 64])
    made = list(jobs(in_any_form(rng, documents), size, Cutter(ENGINE) if may_cut else None, overhead))
    texts = [[text.encode() if isinstance(text, str) else bytes(text) for text in documents_in(job)] for job in made]
    assert texts == plain_jobs(documents, size, overhead, may_cut)
    assert [job[0].starts for job in made] == [True, *(job[-1].ends for job in made[:-1])]
    assert sum(len(batch) for job in made for batch in job if batch.ends) == len(documents)


@pytest.mark.parametrize("text", [(b"ab", bytes(16)), (("a",), None)])
def test_a_user_s_pair_is_not_taken_for_a_batch(text):
    with pytest.raises(TypeError, match="tuple"):
        Tokenizer.from_merges([]).encode_batch([text])
