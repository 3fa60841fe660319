"""What runs on the worker threads gives what plain Python gives on one."""

import bz2
import gzip
import io
import json
import os
import random
import re
import threading
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace

import numpy as np
import pyarrow.parquet
import pytest
import zstandard
from corpus_tools import sized, small
from generators import ADDED, NAMED_SPLITS, later_models, random_text, trained_model, valid_texts

from bpe_nbdev import Corpus, PieceCounts, Tokenizer, _engine, write_shards
from bpe_nbdev.core.model import NO_ID
from bpe_nbdev.core.pipeline import count_pieces
from bpe_nbdev.corpus import as_corpus, planning
from bpe_nbdev.corpus.batches import TextBatch
from bpe_nbdev.corpus.decoding import file_of, zstd_chunks
from bpe_nbdev.corpus.options import Sizes
from bpe_nbdev.corpus.reading import read_source
from bpe_nbdev.data import checkpoints
from bpe_nbdev.data.encoders import encoder_for
from bpe_nbdev.data.shards import _files_at_once
from bpe_nbdev.engine import LEND_IDS, Pieces, _emptied
from bpe_nbdev.engine.batch import Batch
from bpe_nbdev.engine.encoder import BpeEncoder, Gatherer
from bpe_nbdev.engine.encoding import choose
from bpe_nbdev.engine.jobs import documents_in
from bpe_nbdev.engine.runner import Task, Workers, results_of, run
from bpe_nbdev.support import parallel
from bpe_nbdev.training.counting import CountOptions, tally_corpus

TEXTS = valid_texts(5, 300)
TOK = Tokenizer(trained_model(0, "gpt2"))
SMALL = small(1400)


def in_small_jobs(texts, threads, job_bytes=700):
    return Batch(*BpeEncoder(TOK._engine, choose(TOK.model), job_bytes).encode_all(texts, threads)).tolist()


def test_a_str_of_any_width_and_length_gives_the_ids_of_its_bytes():
    class Subclass(str):
        def isascii(self):
            return True

    rng = random.Random(0)
    alphabets = ["ab \0\x7f", "ab \x80\xff", "a \u07ff\u0800\ud7ff\ue000\uffff", "aaaaaaa \U00010000\U0010ffff"]
    texts = ["".join(rng.choices(letters, k=n)) for letters in alphabets for n in [*range(20), 255, 256, 3000]]
    texts += [Subclass("é" * 300), "é" * (2**21 + 1)]
    expected = [TOK.encode(text.encode()) for text in texts]
    assert TOK.encode_batch(texts, threads=2).tolist() == expected
    ids, ends = TOK._engine.encode_many(texts)
    assert [row.tolist() for row in np.split(ids, ends[:-1])] == expected


def test_one_thread_takes_more_code_points_than_are_copied_at_once():
    tok, texts = Tokenizer.from_merges([]), [letter * 1_500_000 + "é" for letter in "abcde"]
    batch = tok.encode_batch([*texts, "", "ascii", "ü"], threads=1)
    assert [row.astype(np.uint8).tobytes().decode() for row in batch] == [*texts, "", "ascii", "ü"]
    with pytest.raises(UnicodeEncodeError) as raised:
        tok.encode_batch([*texts, "ascii", "ab\udc80"], threads=1)
    assert raised.value.start == 2


@pytest.mark.parametrize("length", [0, 7, 8, 300])
def test_a_lone_surrogate_is_named_from_any_thread(length):
    with pytest.raises(UnicodeEncodeError, match="a lone surrogate is no character") as raised:
        in_small_jobs([*TEXTS, "a" * length + "\udc80" + "b" * 9, *TEXTS], 2)
    assert raised.value.start == length


def test_a_buffer_that_a_generator_reuses_is_copied():
    def lines(buffer):
        for text in TEXTS:
            buffer[:] = text.encode()
            yield buffer

    assert in_small_jobs(lines(bytearray()), 2) == [TOK.encode(text) for text in TEXTS]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("job_bytes", [1, 20, 700])
def test_ids_are_gathered_whatever_room_there_was(job_bytes, threads):
    assert in_small_jobs(iter(TEXTS), threads, job_bytes) == [TOK.encode(text) for text in TEXTS]
    assert in_small_jobs([""] * 2000, threads, job_bytes) == [[]] * 2000


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize("size", [0, 300, 10**6])
def test_results_that_come_in_any_order_are_gathered_in_the_right_one(size, threads):
    rng, gatherer = random.Random(size), Gatherer(size, job_bytes=4)
    rows = [np.array(rng.choices(range(2**20), k=rng.choice([0, 1, 9, 200])), np.uint32) for _ in range(300)]
    order = rng.sample(range(len(rows)), len(rows))
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda number: gatherer.add(number, rows[number], np.array([len(rows[number])])), order))
    ids, offsets = gatherer.finish(threads)
    assert np.array_equal(ids, np.concatenate(rows))
    assert offsets.tolist() == [0, *np.cumsum([len(row) for row in rows])]


def test_the_offsets_of_very_many_documents_are_written_by_several_threads():
    rng, gatherer = np.random.default_rng(0), Gatherer()
    lengths = [rng.integers(0, 3, count) for count in (300_000, 0, 1, 900_000, 70_000)]
    for number, row in enumerate(lengths):
        gatherer.add(number, np.zeros(row.sum(), np.uint32), row.cumsum())
    assert np.array_equal(gatherer.finish(3)[1], np.concatenate([[0], *lengths]).cumsum())


class Subclass(str):
    pass


@pytest.mark.parametrize("place", [0, 5000, 9999])
@pytest.mark.parametrize("odd_one", [Subclass("é the"), bytearray(b"the"), memoryview(b"the"), "😀"])
def test_a_long_tuple_of_any_kinds_of_text_is_encoded_as_each_is_alone(odd_one, place):
    texts = random.Random(place).choices(["", "the end", "é中", b"the \xff", b""], k=10_000)
    texts[place] = odd_one
    ids, ends = TOK._engine.encode_many(texts)
    assert [row.tolist() for row in np.split(ids, ends[:-1])] == [TOK.encode(text) for text in texts]


@pytest.mark.parametrize(("text", "ids_a_character"), [("aaaa", 1 / 4), ("aabcaad ", 3 / 4), ("bcd ", 1)])
def test_a_huge_batch_reserves_room_for_its_ids_and_no_more_than_an_id_a_character(text, ids_a_character):
    tok, size = Tokenizer.from_merges([(97, 97), (256, 256)]), 10**10
    room = BpeEncoder(tok._engine, choose(tok.model))._room_for(size, [[TextBatch([text * 100])]])
    assert size * ids_a_character <= room <= min(size, 2 * size * ids_a_character)


def test_lent_ids_are_written_over_only_when_no_array_is_left_on_them():
    engine = Tokenizer.from_merges([])._engine
    first = engine.encode_many(["aaa"], flags=LEND_IDS)[0]
    address, view = first.ctypes.data, first[1:]
    del first
    second = engine.encode_many(["bbb"], flags=LEND_IDS)[0]
    assert view.tolist() == [97, 97]
    del view
    third = engine.encode_many(["ccc"], flags=LEND_IDS)[0]
    del engine
    assert (second.tolist(), third.tolist(), third.ctypes.data) == ([98] * 3, [99] * 3, address)


@pytest.mark.parametrize("repeats", [1, 5000])
def test_the_readers_c_equals_the_methods_of_bytes(repeats):
    rng = random.Random(0)
    for _ in range(2000 // repeats + 5):
        data, separator = (
            bytes(rng.choices(b"a-\r\n \t\x08\x0e", [9, 9, 9, 9, 2, 2, 1, 1], k=rng.randint(least, most)))
            for least, most in [(0, 30), (1, 3)]
        )
        data *= repeats
        offsets, texts = _engine.offsets_between(data, separator), data.split(separator)
        assert _engine.texts_at(data, offsets) == texts
        for raw, paragraphs in (True, False), (False, False), (False, True):
            filled = [text.strip(b"\n" * paragraphs) for text in texts if (text if raw else text.strip())]
            assert _engine.texts_at(data, _engine.filled_offsets(data, offsets, raw, paragraphs)) == filled
        assert _engine.unix_newlines(data) == data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


@pytest.mark.parametrize("bounds", [[0, 4], [2, 1], [2**64 - 2, 2**64 - 2]])
def test_offsets_outside_the_data_are_refused(bounds):
    packed = b"abc", np.array(bounds, np.uint64).tobytes()
    with pytest.raises(ValueError, match="do not fit"):
        _engine.texts_at(*packed)
    with pytest.raises(ValueError, match="do not fit"):
        TOK._engine.encode_many([packed])


def test_the_c_finds_the_first_bad_byte_of_utf8_where_python_does():
    rng = random.Random(0)
    good = [c.encode() for c in "a\x7f\x80\u07ff\u0800\u0fff\u1000\ud7ff\ue000\uffff\U00010000\U0010ffff"]
    bad = [b"\x80", b"\xbf", b"\xc1\xbf", b"\xc2", b"\xe0\x9f\xbf", b"\xe1\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
    for _ in range(6000):
        letters = rng.sample(good, rng.randint(1, 3))
        before, after = (b"".join(rng.choices(letters, k=rng.randrange(150))) for _ in range(2))
        data = before + rng.choice([b"", *bad]) + after
        assert _engine.utf8_prefix(data) == len(
            re.split("[\udc80-\udcff]", data.decode(errors="surrogateescape"))[0].encode()
        )


def texts_in_lines(data):
    return _engine.texts_at(*_engine.json_offsets(data, b"text")[:2])


def random_value(rng, depth=0):
    kind = rng.randrange(4 if depth > 2 else 6)
    if kind < 4:
        return [rng.choice(TEXTS), rng.choice([0, -7, 1.5e-9, 2e30]), rng.choice([True, False, None]), "é😀\n/"][kind]
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return items if kind == 4 else dict(zip(["text", "b"], items, strict=False))


def test_the_c_reads_a_line_of_json_as_python_does_or_leaves_it():
    rng, damaged_but_taken = random.Random(0), 0
    damage = [
        *'"\\{}[],: \t\x01\x0c0-+.eEu',
        r"\ud83d",
        r"\ude00",
        r"\u00E9",
        r"\/",
        ',"text":"x"',
        ',"te\\u0078t":1',
        "NaN",
    ]
    for _ in range(6000):
        record = {"a": random_value(rng), "text": rng.choice(TEXTS)[:20], "z": random_value(rng)}
        line = json.dumps(record, ensure_ascii=rng.random() < 0.5, separators=rng.choice([(",", ":"), (" ,\t", " : ")]))
        assert texts_in_lines(line.encode() + b"\n") == [record["text"].encode()]
        place = rng.randrange(len(line) + 1)
        line = line[:place] + rng.choice(["", *damage]) + line[place + rng.randrange(2) :]
        if (found := texts_in_lines(line.encode() + b"\n")[0]) is not None:
            assert json.loads(line)["text"].encode() == found, line
            damaged_but_taken += 1
    assert 1000 < damaged_but_taken < 5000


@pytest.mark.parametrize("value", ["1" * 5000, "[" * 100_000 + "]" * 100_000], ids=["long number", "deep list"])
def test_json_that_python_refuses_is_not_read_by_the_c(tmp_path, value):
    (tmp_path / "a.jsonl").write_text(f'{{"text": "a"}}\n{{"text": "b", "n": {value}}}\n')
    with pytest.raises(ValueError, match="a.jsonl, line 2: this is not a whole JSON record"):
        list(Corpus(tmp_path))


def streamed(tok, corpus, threads, sizes=SMALL, **options):
    """Each document's ids, as shards get them."""
    encoder, _ = encoder_for(tok, **options)
    rows = [[]]
    for encoded in results_of(run(encoder, as_corpus(corpus).parts(), threads, sizes)):
        first, *others = np.split(encoded.ids, encoded.ends)
        rows[-1] += first.tolist()
        rows += [row.tolist() for row in others]
    assert rows.pop() == []
    return rows


def has_buffered_text(corpus):
    return any(batch.offsets and len(batch) > 1 for batch in sized(corpus, small(5000)).read())


MODELS = [trained_model(1, split) for split in NAMED_SPLITS] + list(later_models(0).values())


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("number", range(len(MODELS)))
def test_threads_that_enter_one_long_document_give_its_ids_and_counts(tmp_path, number, raw):
    rng, tok = random.Random(number), Tokenizer(MODELS[number])
    data = (
        "".join(text + rng.choice(["\r\n", "\r", "\n", "\r\n\r\n", *ADDED[:2]]) for text in TEXTS)
        .replace("\0", "")
        .encode()
    )
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbf" + data)
    (tmp_path / "b.txt").write_bytes(b"the end")
    corpus = Corpus(tmp_path, raw=raw)
    assert streamed(tok, corpus, 3) == [tok.encode(text) for text in corpus]
    if tok.model.split:
        expected = count_pieces(list(corpus), tok.model)
        assert list(tally_corpus(sized(corpus, SMALL), tok._engine, CountOptions(threads=3)).pieces.items()) == list(
            expected.items()
        )


ODD_TEXTS = [text.replace("\0", "") for text in [*TEXTS[:150], "", " ", "\n\n\n", "long " * 9000, "", *TEXTS[150:]]]


def check_buffered_against_plain(corpus):
    documents = list(corpus)
    assert has_buffered_text(corpus)
    assert streamed(TOK, corpus, 3) == [TOK.encode(text) for text in documents]
    counted = tally_corpus(sized(corpus, SMALL), TOK._engine, CountOptions(threads=3)).pieces
    assert list(counted.items()) == list(count_pieces(documents, TOK.model).items())


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("separator", ["\n", "\n\n", "<|end|>"])
def test_buffered_plain_text_gives_the_ids_and_counts_of_its_documents(tmp_path, separator, raw):
    data = separator.join(ODD_TEXTS).encode()
    (tmp_path / "a.txt").write_bytes(data)
    (tmp_path / "b.txt.gz").write_bytes(gzip.compress(data))
    check_buffered_against_plain(Corpus(tmp_path, separator=separator, raw=raw))


def test_buffered_json_lines_give_the_ids_and_counts_of_their_documents(tmp_path):
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in ODD_TEXTS))
    (tmp_path / "empty texts.jsonl").write_text('{"text": ""}\n' * 5)
    check_buffered_against_plain(Corpus(tmp_path))


@pytest.mark.parametrize("kind", ["string", "large_string", "binary", "dictionary"])
def test_buffered_columns_give_the_ids_and_counts_of_their_cells(tmp_path, kind):
    cells = pyarrow.array(ODD_TEXTS)
    table = pyarrow.table({"text": cells.dictionary_encode() if kind == "dictionary" else cells.cast(kind)})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", row_group_size=7)
    with pyarrow.ipc.new_stream(tmp_path / "b.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=7)
    assert list(Corpus(tmp_path)) == ODD_TEXTS * 2
    check_buffered_against_plain(Corpus(tmp_path))


@pytest.mark.filterwarnings("ignore:.*(replaced characters|not valid text)")
@pytest.mark.parametrize("errors", ["replace", "skip"])
@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.parquet"])
def test_bad_bytes_among_buffered_documents_are_handled_and_counted(tmp_path, name, errors):
    texts = [b"text %d" % n + b"\xfe and \xc3" * (n in (0, 1, 1500, 2999)) for n in range(3000)]
    if name == "a.parquet":
        pyarrow.parquet.write_table(pyarrow.table({"text": texts}), tmp_path / name, row_group_size=400)
    else:
        line = b'{"text": "%s", "other": "\xff"}' if name == "a.jsonl" else b"%s"
        (tmp_path / name).write_bytes(b"\n".join(line % text for text in texts))
    corpus = Corpus(tmp_path / name, errors=errors, documents="line" if name == "a.txt" else "file")
    expected = [text.decode(errors="replace") for text in texts if errors == "replace" or text.isascii()]
    assert streamed(TOK, corpus, 3) == [TOK.encode(text) for text in expected]
    counts = {"replaced characters": 8} if errors == "replace" else {"documents that are not valid text": 4}
    assert (
        write_shards(Tokenizer.from_merges([]), sized(corpus, SMALL), tmp_path / "out", eos=False)["skipped"] == counts
    )
    assert has_buffered_text(corpus)


@pytest.mark.parametrize("vocab_size", [2**16, 2**16 + 1])
def test_the_highest_id_survives_on_each_side_of_16_bits(vocab_size):
    tok = Tokenizer.from_merges([]).with_special_tokens({"<end>": vocab_size - 1}, eos_token="<end>")
    assert streamed(tok, [b"abc" * 7] * 2000, 1, Sizes(), eos=True) == [[*b"abc" * 7, vocab_size - 1]] * 2000


@pytest.mark.parametrize(
    "model", [*MODELS, replace(MODELS[-1], prefix_space=True), replace(TOK.model, prefix_space=True)]
)
def test_a_long_text_gives_the_same_ids_in_16_bits(model):
    rng, tok = random.Random(0), Tokenizer(model).with_special_tokens(["<b>", "<e>"], bos_token="<b>", eos_token="<e>")
    texts = [random_text(rng, 80, ADDED) for _ in range(300)]
    documents = [b"".join(rng.choices(texts, k=count)) for count in (9000, 1, 3000)] + [b"a" * 200_000]
    options = {"bos": True, "eos": True, "allowed_special": "all", "drop_missing": True}
    assert len(documents[0]) > 8 * 2**16
    assert streamed(tok, documents, 1, Sizes(), **options) == [tok.encode(text, **options) for text in documents]


def test_ids_that_the_engine_hands_over_outlive_it_and_can_be_changed():
    tok = Tokenizer.from_merges([])
    first, second = (tok._engine.encode_many([letter * 3_000_000])[0] for letter in "ab")
    del tok
    first += 1
    assert len(first) == 3_000_000 and np.array_equal(first, second)


@pytest.mark.parametrize("options", [{}, {"write_checksum": True}, {"write_content_size": False}], ids=str)
@pytest.mark.parametrize("size", [7, 10**9])
def test_zstandard_is_unpacked_a_little_at_a_time_whatever_its_blocks(options, size):
    texts = [bytes(20 * 2**20), random.Random(0).randbytes(300_000), b"", "".join(TEXTS).encode() * 500]
    skipped = b"\x50\x2a\x4d\x18" + (3000).to_bytes(4, "little") + bytes(3000)
    data = skipped.join(zstandard.ZstdCompressor(**options).compress(text) for text in texts)
    chunks = list(zstd_chunks(file_of(data[start : start + size] for start in range(0, len(data), size))))
    assert b"".join(chunks) == b"".join(texts)
    assert max(map(len, chunks)) <= 2**20


def test_zstandard_that_is_cut_off_anywhere_is_noticed():
    data = zstandard.ZstdCompressor(write_checksum=True).compress(b"a" * 300_000 + TEXTS[0].encode())
    for size in range(1, len(data)):
        with pytest.raises(EOFError):
            list(zstd_chunks(io.BytesIO(data + data[:size])))


def test_a_long_document_is_read_by_the_workers(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_bytes(b"some words\r\n" * 5000)
    readers = set()
    monkeypatch.setattr(
        "bpe_nbdev.corpus.planning.read_source",
        lambda *given: readers.add(threading.get_ident()) or read_source(*given),
    )
    assert streamed(TOK, Corpus(tmp_path), 2, small(2800)) == [TOK.encode("some words\n" * 5000)]
    assert readers and threading.get_ident() not in readers


@pytest.mark.parametrize("threads", [1, 3])
def test_a_small_file_that_unpacks_to_much_is_finished_by_the_caller(tmp_path, threads):
    sizes = small(700, unpacked_bytes=2000, slice_bytes=8000)
    lines = [json.dumps({"text": text}) for text in TEXTS]
    for name in "abc":
        (tmp_path / f"{name}.jsonl.gz").write_bytes(gzip.compress("\n".join([*lines, "broken"]).encode()))
    corpus = Corpus(tmp_path, errors="skip")
    with pytest.warns(UserWarning, match="broken lines: 3") as said:
        counts = tally_corpus(sized(corpus, sizes), TOK._engine, CountOptions(threads=threads)).pieces
    assert (len(said), corpus.skipped) == (1, {"broken lines": 3})
    assert list(counts.items()) == list(count_pieces(TEXTS * 3, TOK.model).items())
    assert streamed(TOK, corpus, threads, sizes) == [TOK.encode(text) for text in TEXTS * 3]


def test_a_total_does_not_depend_on_the_order_of_adding():
    rng = random.Random(0)
    jobs = [
        Counter(random_text(rng)[: rng.choice([2, 40])] or b"x" for _ in range(rng.randrange(300))) for _ in range(12)
    ]
    expected = list(sum(jobs, Counter()).items())
    assert list(Pieces.add_up_on(3, map(Pieces.of, jobs)).items()) == expected
    total, numbers = _engine.new_total(), np.cumsum([0, *map(len, jobs)]).tolist()
    for index in rng.sample(range(len(jobs)), len(jobs)):
        _engine.add_to(total, Pieces.of(jobs[index]), numbers[index])
    pieces, first_seen = _emptied(total, 3, with_numbers=True)
    numbered = dict(zip(first_seen.tolist(), pieces.items(), strict=True))
    assert [numbered[number] for number in sorted(numbered)] == expected
    with pytest.raises(ValueError, match=r"passes 2\*\*64"):
        Pieces.add_up_on(2, [Pieces.of({b"a": 2**63})] * 2)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("distinct", [0, 1, 33, 200_000])
def test_threads_write_a_total_side_by_side(distinct, threads):
    rng = random.Random(distinct)
    words = [b"%x" % number * rng.choice([1, 1, 9]) for number in range(distinct)]
    jobs = [Counter(rng.choices(words, k=distinct)) for _ in range(3)]
    expected = sum(jobs, Counter())
    assert list(Pieces.add_up_on(threads, map(Pieces.of, jobs)).items()) == list(expected.items())
    assert sorted(Pieces.add_up_on(threads, map(Pieces.of, jobs), in_order=False).items()) == sorted(expected.items())


@pytest.mark.parametrize(("first", "start"), [(2, 0), (0, 3), (-1, 0), (0, -1), (2**40, 0)])
def test_pieces_are_never_written_outside_their_list(first, start):
    with pytest.raises(ValueError, match="do not fit"):
        _engine.copy_pieces(Pieces.of({b"abc": 1}), (_engine.new_pieces(2, 5), first, start))


@pytest.mark.parametrize("threads", [2, 9])
def test_large_compressed_files_get_a_thread_each_and_give_the_same_shards(tmp_path, threads):
    sizes = small(50, part_bytes=100)
    for number in range(6):
        lines = "\n".join(json.dumps({"text": text}) for text in TEXTS[number::6])
        (tmp_path / f"{number}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    corpus = sized(Corpus(tmp_path / "*.gz"), sizes)
    assert _files_at_once(corpus, 1) == _files_at_once(sized(tmp_path / "0.jsonl.gz", sizes), threads) == 0
    assert _files_at_once(corpus, threads) >= min(threads, 4)
    with warnings.catch_warnings(action="ignore"):  # the texts spell special tokens
        alone, together = (write_shards(TOK, corpus, tmp_path / f"on-{n}", eos=False, threads=n) for n in (1, threads))
    assert alone == together


@pytest.mark.parametrize("name, pack", [("a.txt", bytes), ("a.txt.bz2", bz2.compress)])
def test_a_worker_stops_reading_when_its_result_is_no_longer_wanted(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(b"a" * 4_000_000))
    (tmp_path / "0.txt").write_bytes(b"first")
    begun, read = threading.Event(), []

    class Waiting(Task):
        def jobs(self, batches, size):
            for batch in batches:
                if batch.documents() != [b"first"]:
                    read.append(len(batch.documents()[0]))
                    begun.set()
                    parallel._worker.cancelled.wait()
                yield [batch]

        def do(self, job):
            return documents_in(job)

    sizes = Sizes(slice_bytes=2_000_000, job_bytes=200_000)
    with closing(run(Waiting(), as_corpus([tmp_path / "0.txt", tmp_path / name]).members, 2, sizes)) as outputs:
        assert next(next(outputs).results) == [b"first"]
        begun.wait()
    assert 0 < sum(read) < 1_000_000


def test_a_file_with_nowhere_to_cut_is_not_searched_throughout(tmp_path, monkeypatch):
    class Metered(io.FileIO):
        def read(self, size):
            sizes.append(len(data := super().read(size)))
            return data

    sizes = []
    (tmp_path / "a.txt").write_bytes(b"a" * 40_000_000)
    monkeypatch.setattr(planning, "open_stored", Metered)
    assert len(Corpus(tmp_path, documents="line").parts(1_000_000)) == 1
    assert 0 < sum(sizes) < 10_000_000


@pytest.mark.parametrize("size", [10_000, 5000])
def test_a_file_may_grow_while_it_is_counted_but_not_shrink(tmp_path, monkeypatch, size):
    (path := tmp_path / "a.txt").write_bytes(b"word\n" * 1500)
    monkeypatch.setattr(
        "bpe_nbdev.corpus.planning.read_source",
        lambda *given: path.write_bytes(b"word\n" * (size // 5)) and read_source(*given),
    )
    with nullcontext() if size > 7500 else pytest.raises(ValueError, match="a.txt has changed"):
        counts = PieceCounts.from_corpus(sized(Corpus(path, documents="line"), SMALL), "gpt2", threads=1)
        assert list(counts.items()) == [(b"word", 1500)]


def test_the_lines_before_a_wrong_gzip_checksum_are_kept(tmp_path):
    packed = gzip.compress(b"one line\n" * 40_000)
    (tmp_path / "a.txt.gz").write_bytes(packed[:-8] + b"\0\0\0\0" + packed[-4:])
    with pytest.raises(ValueError, match="at offset 360000 of its contents"):
        list(Corpus(tmp_path, documents="line"))
    with pytest.warns(UserWarning, match="damaged files: 1"):
        assert list(Corpus(tmp_path, documents="line", errors="skip")) == ["one line"] * 40_000


def test_a_parquet_file_that_was_replaced_with_its_size_and_time_kept_is_read_afresh(tmp_path):
    path = tmp_path / "a.parquet"
    for names in ["text", "more"], ["more", "text"]:
        pyarrow.parquet.write_table(pyarrow.table({name: [name] for name in names}), path)
        os.utime(path, ns=(0, 0))
        assert list(Corpus(path)) == ["text"]


@pytest.mark.parametrize("fails", [False, True])
def test_a_checkpoint_that_finishes_early_waits_for_the_one_before(tmp_path, monkeypatch, fails):
    entry_for, overtaken = checkpoints.entry_for, threading.Event()

    def slow_at_first(work, draft, layout):
        if draft.number == 0:
            assert overtaken.wait(30)
            if fails:
                raise OSError("the first checksum failed")
        entry = entry_for(work, draft, layout)
        if draft.number >= 3:
            overtaken.set()
        return entry

    def write(name):
        documents = ["some words " * 400] * 40
        shard_tokens = len(TOK.encode(documents[0])) * 4
        return write_shards(TOK, sized(documents, SMALL), tmp_path / name, eos=False, shard_tokens=shard_tokens)

    expected = write("plain")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "entry_for", slow_at_first)
        with pytest.raises(OSError, match="first checksum") if fails else nullcontext():
            write("slow")
    assert len(list((tmp_path / "slow").glob("*.bin"))) == (0 if fails else 10)
    assert write("slow") == expected


@pytest.mark.parametrize("on", [1, 3, "workers"])
def test_each_part_has_its_own_output_even_if_it_gives_nothing(tmp_path, on):
    class Documents(Task):
        def do(self, job):
            return documents_in(job)

    rng, parts, expected = random.Random(0), [], []
    for number in range(30):
        texts = [f"text {number} {line}" for line in range(rng.choice([0, 1, 40]))]
        broken = rng.choice([0, 2]) if texts else 1
        path = tmp_path / f"{number}.jsonl"
        path.write_text("\n".join([*(json.dumps({"text": text}) for text in texts), *["{broken"] * broken]))
        parts += as_corpus(Corpus(path, errors="skip")).parts()
        expected.append(([text.encode() for text in texts], broken))
    with parallel.pool_of(2) as pool:
        workers = Workers(pool.executor, 2, send=lambda part, results: list(results), receive=iter)
        outputs = run(Documents(), parts, workers if on == "workers" else on, small(50))
        found = [([text for texts in results for text in texts], skipped.total()) for results, skipped in outputs]
    assert found == expected


def test_a_missing_byte_is_placed_in_the_document_that_cannot_be_encoded(tmp_path):
    tok = Tokenizer.from_merges([], special_tokens=["<z>"])
    tok = Tokenizer(replace(tok.model, byte_ids=np.where(np.arange(256) == ord("z"), NO_ID, tok.model.byte_ids)))
    (tmp_path / "a.txt").write_text("fine\nas is <z> in a token\nbut not z alone\n")
    corpus = Corpus(tmp_path / "a.txt", documents="line")
    with pytest.raises(ValueError, match="a.txt, in the text that starts 'but not z alone': .* the byte 0x7a"):
        write_shards(tok, corpus, tmp_path / "out", eos=False, allowed_special="all")
