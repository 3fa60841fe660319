"""Blocks, parts and samples against reading whole, and memory that does not grow with the file."""

import gzip
import json
import os
import pickle
import random
import re
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow
import pyarrow.parquet
import pytest
from corpus_tools import read_whole, sized, small

from bpe_nbdev import Corpus, PieceCounts, Tokenizer, write_shards
from bpe_nbdev.corpus import StraySeparator, as_corpus, planning
from bpe_nbdev.corpus.options import Sizes, no_progress
from bpe_nbdev.data.shards import refusing_separators

pytestmark = pytest.mark.filterwarnings("ignore:as errors=")


def plain_twin(data, separator, raw, errors):
    if raw:
        return [text for text in (data.split(separator.encode()) if separator else [data]) if text]
    text = re.sub("\r\n?", "\n", data.decode("utf-8-sig", "replace"))
    texts = [one for one in text.split(separator) if one.strip(" \n")] if separator else [text] * bool(text)
    if separator == "\n\n":
        texts = [one.strip("\n") for one in texts]
    return [one.encode() for one in texts if errors == "replace" or "\ufffd" not in one]


@pytest.mark.parametrize("separator", [None, "\n", "\n\n", "--", "-\n-", "é", "aba", " -"])
@pytest.mark.parametrize(("raw", "errors"), [(False, "replace"), (False, "skip"), (True, "strict")])
def test_blocks_and_parts_never_change_the_result(tmp_path, separator, raw, errors):
    chance, path, divided = random.Random(0), tmp_path / "a.txt", 0
    atoms = [text.encode() for text in ["a", "b", "ab", "-", "-", "\n", "\r", "\r\n", " ", "é", "😀", "\ufeff"]]
    for _ in range(60):
        data = b"".join(chance.choices([*atoms, b"\xf0\x9f"], [*[9] * len(atoms), 1], k=chance.randrange(300)))
        path.write_bytes(data)
        corpus, expected = (
            Corpus(path, separator=separator, raw=raw, errors=errors),
            plain_twin(data, separator, raw, errors),
        )
        assert read_whole(sized(corpus, small(chance.randint(1, 20)))) == expected
        pieces = pickle.loads(pickle.dumps(corpus.parts(chance.randint(5, 40))))
        assert read_whole(pieces) == expected
        assert sum((piece.skipped for piece in pieces), Counter()) == corpus.skipped
        assert sum(piece.size for piece in pieces) == len(data)
        divided += len(pieces) > 1
    assert divided > 10 if separator else divided == 0


def test_json_arrays_in_any_blocks(tmp_path):
    chance, path = random.Random(0), tmp_path / "a.json"
    for _ in range(40):
        texts = ["".join(chance.choices('a"\\\n😀é],', k=chance.randrange(40))) for _ in range(5)]
        records = [{"n": [-1.5e-30, None, False, -float("inf")], "text": text} for text in texts]
        path.write_text(json.dumps([*records, 123456.789e100], ensure_ascii=chance.random() < 0.5), encoding="utf-8")
        corpus = Corpus(path, errors="skip")
        assert [text.decode() for text in read_whole(sized(corpus, small(chance.randint(1, 60))))] == texts
        assert corpus.skipped == {"records without text": 1}


def test_parts_of_a_mixed_folder(tmp_path):
    texts = [f"document {number}" for number in range(1000)]
    records = "".join(json.dumps({"text": None if "77" in text else text}) + "\r\n" for text in texts)
    for number in range(30):
        (tmp_path / f"a{number}.txt").write_text(texts[number])
    (tmp_path / "b.jsonl").write_text(records)
    (tmp_path / "c.json").write_text(records)
    (tmp_path / "d.jsonl.gz").write_bytes(gzip.compress(records.encode()))
    pyarrow.parquet.write_table(pyarrow.table({"text": [*texts, None]}), tmp_path / "e.parquet", row_group_size=100)
    corpus = Corpus(tmp_path, errors="skip")
    pieces = pickle.loads(pickle.dumps(corpus.parts(2500)))
    assert read_whole(pieces) == read_whole(corpus)
    assert sum((piece.skipped for piece in pieces), Counter()) == corpus.skipped == {"records without text": 58}
    assert 25 < len(pieces) < 45 and max(piece.size for piece in pieces) < 4000
    assert len({piece.fingerprint() for piece in pieces}) == len(pieces)
    for piece in [corpus, *pieces]:
        amounts = []
        list(piece.blocks(advance=amounts.append))
        assert sum(amounts) == piece.size
    assert sum(piece.size for piece in pieces) == corpus.size == sum(path.stat().st_size for path in tmp_path.iterdir())


@pytest.mark.parametrize("fault", [b"{", b'"\xe9"'])
def test_a_part_reports_the_line_in_the_whole_file(tmp_path, fault):
    (tmp_path / "a.jsonl").write_bytes(b'"good"\r\n' * 500 + fault)
    with pytest.raises(ValueError, match=r"a.jsonl, line 501\b"):
        list(Corpus(tmp_path).parts(300)[-1])


def test_a_part_refuses_a_file_that_has_changed(tmp_path):
    (tmp_path / "a.txt").write_text("line\n" * 100)
    last = Corpus(tmp_path, documents="line").parts(100)[-1]
    (tmp_path / "a.txt").write_text("line\n" * 50)
    with pytest.raises(ValueError, match="has changed"):
        list(last)


class Pickling(ThreadPoolExecutor):
    """Sends each task as a pool of processes would."""

    def submit(self, function, *arguments):
        return super().submit(function, *pickle.loads(pickle.dumps(arguments)))


TOK = Tokenizer.from_merges([], split="gpt2", special_tokens=["<|endoftext|>"])
PASSES = {
    "iterating": lambda corpus, out: list(corpus),
    "counting": lambda corpus, out: PieceCounts.from_corpus(corpus, threads=1),
    "counting within a limit": lambda corpus, out: PieceCounts.from_corpus(corpus, threads=1, max_memory="100MB"),
    "counting on workers": lambda corpus, out: PieceCounts.from_corpus(corpus, executor=Pickling(1)),
    "sharding": lambda corpus, out: write_shards(TOK, corpus, out, threads=1),
    "sharding on workers": lambda corpus, out: write_shards(TOK, corpus, out, executor=Pickling(1)),
}


@pytest.mark.parametrize("way", ["written over", "renamed over"])
@pytest.mark.parametrize("work", PASSES)
def test_a_file_that_is_replaced_by_one_of_its_size_and_time_has_changed(tmp_path, monkeypatch, work, way):
    path, other = tmp_path / "a.txt", tmp_path / "b.txt"
    path.write_text("old text\n" * 100)
    before, read_source = path.stat(), planning.read_source

    def replacing(*arguments):
        while path.stat().st_ctime_ns == before.st_ctime_ns:  # until the file system's clock has moved on
            (path if way == "written over" else other).write_text("new text\n" * 100)
            if way == "renamed over":
                other.replace(path)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return read_source(*arguments)

    monkeypatch.setattr(planning, "read_source", replacing)
    with pytest.raises(ValueError, match="a.txt has changed"):
        PASSES[work](Corpus(path, documents="line"), tmp_path / "out")


def test_a_stray_separator_is_found_wherever_a_file_is_cut(tmp_path):
    path, end = tmp_path / "a.txt", "<|endoftext|>"
    path.write_text(f"one two {end} three")
    corpus = as_corpus(path).with_files(partial(refusing_separators, [end, "</s>"]))
    assert corpus.files.fingerprint() == Corpus(path).fingerprint()
    for size in range(1, 25):
        with pytest.raises(StraySeparator, match='a.txt holds .*separator=.*documents="file"'):
            read_whole(sized(corpus, small(size)))
        with pytest.raises(StraySeparator):
            [list(one.read(Sizes(), no_progress, Counter())) for one in corpus.files.slices(size, lambda window: 1)]
    (tmp_path / "a.jsonl").write_text(json.dumps(end))
    told = [end, tmp_path / "a.jsonl", Corpus(path, documents="file"), Corpus(path, separator=end)]
    refusing = as_corpus(told).with_files(partial(refusing_separators, [end]))
    assert read_whole(refusing) == read_whole(told)


@pytest.mark.parametrize("is_small", [True, False])
def test_the_fingerprint_follows_files_and_options(tmp_path, is_small):
    def write(text):
        path.write_text(text)
        os.truncate(path, 3 if is_small else 100_000_000)

    path = tmp_path / "a.txt"
    write("one")
    first = Corpus(path).fingerprint()
    assert Corpus(tmp_path, glob="*.txt", encoding="UTF8").fingerprint() == first
    changes = [
        {"documents": "line"},
        {"field": "x", "file_format": "csv"},
        {"errors": "skip"},
        {"raw": True},
        {"encoding": "gbk"},
    ]
    changes += [{"sample_bytes": 2}, {"sample_bytes": 2, "seed": 1}, {"file_format": "csv"}]
    others = [Corpus(path, **change).fingerprint() for change in changes] + [Corpus([path, path]).fingerprint()]
    write("two")
    os.utime(path, (1, 1))
    assert len({first, *others, Corpus(path).fingerprint()}) == len(others) + 2
    write("one")
    os.utime(path, (2, 2))
    assert (Corpus(path).fingerprint() == first) == is_small


@pytest.mark.parametrize("options", [{"documents": "line"}, {}])
def test_a_sample_is_seeded_and_comes_from_everywhere(tmp_path, options):
    for file in range(2):
        lines = (f"{number:05} é\n" for number in range(file * 20_000, (file + 1) * 20_000))
        (tmp_path / f"{file}.txt").write_text("".join(lines), encoding="utf-8")
    corpus = Corpus(tmp_path, sample_bytes=20_000, **options)
    sample = list(corpus)
    numbers = [int(line.removesuffix(" é")) for text in sample for line in text.splitlines()]
    assert 19_500 < len("".join(sample).encode()) <= 20_000
    assert numbers == sorted(set(numbers))
    quarters = Counter(number // 10_000 for number in numbers)
    assert all(quarters[quarter] > len(numbers) / 10 for quarter in range(4))
    assert sample == list(corpus) == [text.decode() for text in read_whole(corpus.parts(1000))]
    assert sample == [text.decode() for text in read_whole(sized(corpus, small(100)))]
    assert sample != list(Corpus(tmp_path, sample_bytes=20_000, seed=1, **options))
    assert list(Corpus(tmp_path, sample_bytes=corpus.size, **options)) == list(Corpus(tmp_path, **options))


@pytest.mark.parametrize("sample_bytes", [4, 5, 1000])
def test_a_sample_of_text_without_spaces(tmp_path, sample_bytes):
    (tmp_path / "a.txt").write_text("😀" * 2000, encoding="utf-8")
    assert 0.7 * sample_bytes < 4 * "".join(Corpus(tmp_path, sample_bytes=sample_bytes)).count("😀") <= sample_bytes


@pytest.mark.parametrize(
    ("name", "start", "record", "end", "options"),
    [
        ("a.txt", "", "{}\n", "", {}),
        ("a.txt.gz", "", "{}\n", "", {}),
        ("a.txt", "", "{} ", "", {"documents": "line"}),
        ("a.txt", "", "{}\n", "", {"sample_bytes": 50_000}),
        ("a.jsonl", "", '{{"text": "{}"}}\n', "", {}),
        ("a.json", "[", '{{"text": "{}"}},', '"end"]', {}),
        ("a.csv", "id,text\r", "1,{}\r", "", {}),
    ],
)
def test_memory_does_not_grow_with_the_file(tmp_path, name, start, record, end, options):
    data = (start + record.format("café " * 200) * 8000 + end).encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    corpus = Corpus(tmp_path, **options)
    next(corpus.blocks())  # imports
    tracemalloc.start()
    try:
        read = sum(len(block) for block, _ in corpus.blocks(block_bytes=1 << 15))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert read > 0.9 * options.get("sample_bytes", len(data))
    assert peak < len(data) / 8
