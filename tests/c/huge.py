"""The limits that take gigabytes to reach."""

import mmap

import numpy as np
import pytest
from confinement import capped
from test_limits import doubling

from bpe_nbdev import Tokenizer
from bpe_nbdev.core.model import MAX_VOCAB_BYTES
from bpe_nbdev.engine import Engine


@capped(megabytes=3072, seconds=30)
def test_training_toward_one_token_stops_at_the_limit_on_bytes():
    text = b"".join(number.to_bytes(3, "big") for number in range(30_000))
    with pytest.warns(UserWarning) as caught:
        tok = Tokenizer.train(text, 1_000_000, split="none", tie_break="first", threads=1)
    assert any("limit of 268,435,456 bytes" in str(warning.message) for warning in caught)
    assert MAX_VOCAB_BYTES - len(text) < len(tok.model.token_data) <= MAX_VOCAB_BYTES


@capped(megabytes=40 << 10, seconds=60)
def test_a_piece_of_over_four_gibibytes_is_refused_and_never_wraps():
    zeros = mmap.mmap(-1, 2**32 + 8, mmap.MAP_PRIVATE, mmap.PROT_READ)  # never written, so it takes no memory
    with pytest.raises((ValueError, MemoryError)):
        Tokenizer.from_merges(doubling(12, byte=0)).encode(memoryview(zeros))


@capped(megabytes=40 << 10, seconds=240)
def test_a_text_of_over_four_gibibytes_is_encoded_whole():
    stretch, count = 2**20, 2**12 + 2
    text = mmap.mmap(-1, stretch * count, mmap.MAP_PRIVATE)  # only the pages with a mark take memory
    marks = [1 + number % 255 for number in range(count)]
    text[::stretch] = bytes(marks)
    frozen = np.frombuffer(text, np.uint8)
    frozen.flags.writeable = False  # or the engine would copy it
    tok = Tokenizer.from_merges(doubling(7, byte=0))
    zeros = tok.encode(bytes(stretch - 1))
    rows = Engine.of(tok.model).encode_many([memoryview(frozen)])[0].reshape(count, -1)  # one call into C, with no cut
    assert rows[:, 0].tolist() == marks
    assert (rows[:, 1:] == zeros).all()
