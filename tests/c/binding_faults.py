"""Run by sanitize.py, on a binding built with failing.h: each failed allocation is a MemoryError, and leaks nothing."""

import contextlib
import ctypes
import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
from generators import later_models, random_text, trained_model

from bpe_nbdev import Tokenizer, _engine
from bpe_nbdev.core.native_file import pack
from bpe_nbdev.drop_in.offsets import OffsetFinder
from bpe_nbdev.drop_in.rows import Column, Layout, Settings
from bpe_nbdev.engine import LEND_IDS, NARROW_IDS, Engine, Pieces
from bpe_nbdev.engine.decoding import StreamDecoder
from bpe_nbdev.reference import model_from_merges

LIBRARY = ctypes.CDLL(_engine.__file__)
MADE, FAILING, LIVE = (ctypes.c_long.in_dll(LIBRARY, n) for n in ["allocations", "failing_allocation", "live_blocks"])
MODEL, TEXT = trained_model(0, "gpt2"), b"".join(random_text(random.Random(seed)) for seed in range(30))

PACKED = b"one two", _engine.offsets_between(b"one two", b" ")


def use_the_readers():
    texts = _engine.take(iter(["é", bytearray(b"one")]), 99)
    lines = _engine.texts_at(*_engine.json_offsets(b'{"a": "one"}\n7\n', b"a")[:2])
    return texts, lines, _engine.filled_offsets(*PACKED, False, False), _engine.offsets_between(b"one two", b" ")


class Result:
    _tokenizer, side = None, "left"


def padded_layout():
    columns = {"input_ids": Column([1], 0, [2, 3]), "attention_mask": Column([1], 1, [1, 1])}
    padding = {"length": None, "pad_to_multiple_of": 2, "direction": "left", "pad_id": 700}
    settings = Settings(truncation={"max_length": 30, "direction": "right"}, padding=padding)
    return Layout(columns, settings).for_c(list(columns))


LAYOUT = padded_layout()


def by_shortcut(engine, texts):
    classes, state = (Result, Result, None, None), ((True, "side", "left"),)
    shortcut = _engine.shortcut((engine.handle, None, 0), LAYOUT, state, (2, slice), classes, (False, None))
    return _engine.take_shortcut(shortcut, Result, None, texts).data


def use_everything(model):
    engine = Engine.of(model)
    ids = engine.encode(TEXT)
    dropped, _ = engine.encode_many([TEXT, "é"], dropout=0.2)
    pieces = Pieces.add_up([engine.count([TEXT]), engine.count([b"more"])])
    total = Pieces.add_up_on(1, [pieces, pieces]), engine.spellings([TEXT, bytearray(b"a"), PACKED])
    total += tuple(engine.encode_many([TEXT, PACKED], flags=f)[0].tolist() for f in (NARROW_IDS, LEND_IDS, LEND_IDS))
    total += _engine.encode_many(engine.handle, (TEXT, "é " * 99), None, 0, 0.0, 0, None, 20)[1:]
    total += (by_shortcut(engine, "é the Word"), by_shortcut(engine, ["é the Word" * 99, ""]))
    stream = StreamDecoder(engine, prompt=ids[:5], stop=["never there", "é!?"])
    total += ("".join(map(stream.step, ids[5:])) + stream.flush(),)
    total += (engine.learn((pieces,) * 4, 20, parity=(b"\1" * 16, 2)),)
    return ids, engine.decode(ids), engine.decode(dropped), engine.learn(pieces, 20), total, use_the_readers()


@pytest.mark.parametrize("model", [MODEL, replace(later_models(0)["steps"], nfkc=True)], ids=["named", "tables"])
def test_each_allocation_of_the_binding_fails_in_turn(model):
    expected, live = use_everything(model), LIVE.value
    MADE.value = 0
    use_everything(model)
    assert (total := MADE.value) > 30
    for number in range(1, total + 1):
        MADE.value, FAILING.value = 0, number
        with pytest.raises(MemoryError):
            use_everything(model)
        assert LIVE.value == live
    FAILING.value = 0
    assert use_everything(model) == expected


def test_an_engine_that_failed_to_build_its_trie_can_try_again():
    model, text = model_from_merges([(97, 97), (256, 256)]), b"a" * 1000
    for number in itertools.count(1):
        engine = Engine.of(model)
        MADE.value, FAILING.value = 0, number
        with contextlib.suppress(MemoryError):
            engine.encode(text)
        failed, FAILING.value = MADE.value >= number, 0
        assert engine.encode(text) == [257] * 250
        if not failed:
            break
    assert number > 10


@pytest.mark.parametrize("offsets", [[0, 4], [2, 1], [-1, 0]])
def test_rows_are_not_read_past_their_ends(offsets):
    with pytest.raises(ValueError, match="do not fit"):
        _engine.columns(LAYOUT, np.arange(3, dtype=np.uint32), np.array(offsets).tobytes(), True)


def as_bytes(function):
    """The function, for results that are arrays or hold them."""

    def call(*arguments):
        result = function(*arguments)
        arrays = result.values() if isinstance(result, dict) else [getattr(result, "ids", result)]
        return [array.tobytes() for array in arrays]

    return call


def test_each_allocation_of_python_objects_fails_in_turn():
    testcapi = pytest.importorskip("_testcapi")
    engine, text = Engine.of(MODEL), TEXT[:300]
    handle, pieces, ids = engine.handle, tuple(engine.count([text])), engine.encode(text)
    sentence = "é the Word " * 30  # long enough for offsets that are not Python's shared small ints
    tok, rows = Tokenizer(MODEL), (np.array([300, 2**20, 70_000], np.uint32), np.array([0, 1, 3]).tobytes())
    calls = [
        (_engine.parsed, (handle,)),
        (_engine.encode, (handle, "é the Word", None, 0)),
        (_engine.encode_many, (handle, (text, "é"), None, 0, 0.0, 0, None)),
        (_engine.parsed, (pack(MODEL),)),
        (_engine.try_encode, (tok, text * 9)),
        (_engine.try_count, (tok, text * 9)),
        (as_bytes(_engine.try_encode_array), (tok, text * 9)),
        (as_bytes(_engine.try_encode_batch), (tok, [text, "é"])),
        (_engine.id_lists, rows),
        (_engine.decode, (handle, ids, 0, 0)),
        (_engine.try_decode_batch, (tok, [ids, ids])),
        (lambda *given: _engine.Stream(*given).step(ids[0]), (handle, 0, "replace", ids, ("é", "stop"))),
        (lambda *given: _engine.Stream(*given)._state(), (handle, 0, "strict", [0xF0, 0x9F], ())),
        (OffsetFinder(MODEL, []).find, (sentence, engine.encode(sentence), 0, len(engine.encode(sentence)))),
        (_engine.columns, (LAYOUT, *rows, False)),
        (as_bytes(_engine.columns), (LAYOUT, *rows, True)),
        (by_shortcut, (engine, [sentence, "a"])),
        (by_shortcut, (engine, sentence)),
        (_engine.split, (handle, text, True)),
        (_engine.count, (handle, (text,), None)),
        (_engine.add_up, ([pieces, pieces],)),
        (_engine.select, (pieces, bytes(16))),
        (_engine.bucket_sizes, (_engine.new_total(),)),
        (_engine.spellings, (handle, (text, "é" * 300, "a" * 300, bytearray(b"a")), None)),
        (_engine.offsets_between, (b"one two", b" ")),
        (_engine.texts_at, PACKED),
        (_engine.count_byte, ((b"one", PACKED), ord("o"))),
        (_engine.json_merges, (b'{"model": {"vocab": {"a": 0, "aa": 1}, "merges": ["a a"]}}',)),
        (_engine.unix_newlines, (b"one\r\ntwo",)),
        (lambda *given: _engine.json_offsets(*given)[1:], (b'{"a": "one"}\n7\n', b"a")),
        (_engine.train, (handle, pieces, 9, 0, 1, 99, 2**20, 0, None)),
    ]
    for function, arguments in calls:
        expected, live = function(*arguments), LIVE.value
        for number in itertools.count():
            testcapi.set_nomemory(number)
            try:
                result = function(*arguments)
                break
            except MemoryError:
                pass
            finally:
                testcapi.remove_mem_hooks()
        assert (result, LIVE.value) == (expected, live)
