"""Every form that a corpus file takes, and what the reader says when a file could mean two things."""

import bz2
import gzip
import lzma
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow
import pytest
import zstandard
from corpus_cases import FORMS, GOOD, SAVINGS, TROUBLES, UNTIDY, parquet, saved
from corpus_tools import read_whole

from bpe_nbdev import Corpus, Tokenizer, write_shards
from bpe_nbdev.corpus import as_corpus
from bpe_nbdev.engine.runner import map_documents

PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zst": zstandard.compress}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_in_blocks(corpus, size):
    texts = [""]
    for block, ends in corpus.blocks(block_bytes=size):
        texts[-1] += block.decode()  # each block is valid alone
        if ends:
            texts.append("")
    assert texts.pop() == ""
    return texts


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_however_it_was_saved(form, saving):
    extension, text, options, expected = FORMS[form]
    corpus = Corpus(saved("data" + extension, SAVINGS[saving](text("text"))), **options)
    assert list(corpus) == list(corpus) == expected
    for size in [1, 2, 3, 5, 17]:
        assert read_in_blocks(corpus, size) == expected
    assert [text for part in corpus.parts(20) for text in part] == expected


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("form", FORMS)
def test_compressed_with_upper_case_names(form, packing):
    extension, text, options, expected = FORMS[form]
    data = text("TEXT").encode("utf-16")
    two_members = PACKERS[packing](data[:51]) + PACKERS[packing](data[51:])
    corpus = Corpus(saved(f"data{extension}{packing}".upper(), two_members), **options)
    assert list(corpus) == read_in_blocks(corpus, 3) == expected
    assert list(Corpus(saved("unnamed" + extension, two_members), **options)) == expected


@pytest.mark.parametrize(
    ("name", "data", "options"),
    UNTIDY,
    ids=lambda value: repr(value)[:30],
)
def test_untidy_files(name, data, options):
    assert list(Corpus(saved(name, data), **options)) == ["one", "two"]


def test_cells_are_text_whatever_they_hold():
    assert list(Corpus(saved("a.csv", 'text\nwell, then; go\n"a ""b"""\n'))) == ["well, then; go", 'a "b"']
    assert list(Corpus(saved("a.csv", "id,text\n1,NA\n2,007\n"))) == ["NA", "007"]
    assert list(Corpus(saved("a.csv", "id,text\n1," + "x" * 200_000))) == ["x" * 200_000]
    assert list(Corpus(saved("a.tsv", 'id\ttext\n1\t"a\n2\tb"'), file_format="unquoted-tsv")) == ['"a', 'b"']


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.json", "a.csv"])
@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf"])
def test_an_empty_file_has_no_documents(name, data):
    assert list(Corpus(saved(name, data))) == []


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "gbk", "shift_jis", "utf-16-le"])
def test_a_named_encoding_and_a_mark_that_overrides_it(encoding):
    text = "中文\nx" if encoding in ("gbk", "shift_jis") else "café\nx"
    corpus = Corpus(
        [saved("a.txt", text.encode(encoding)), saved("b.txt", text.encode("utf-8-sig"))], encoding=encoding
    )
    assert list(corpus) == read_in_blocks(corpus, 1) == [text, text]


def test_raw_keeps_exact_bytes():
    data = b"\xef\xbb\xbfa\r\n\xff\0\n \n\nb\r"
    for errors in ["strict", "replace", "skip"]:
        assert list(Corpus(saved("a.bin", data), raw=True, errors=errors)) == [data]
    assert list(Corpus("a.bin", raw=True, documents="line")) == [b"\xef\xbb\xbfa\r", b"\xff\0", b" ", b"b\r"]
    assert list(Corpus("a.bin", raw=True, separator=b"\xff")) == data.split(b"\xff")
    assert list(Corpus(saved("a.gz", gzip.compress(data)), raw=True)) == [data]
    assert list(Corpus(saved("b.bin", Path("a.gz").read_bytes()), raw=True)) == [Path("a.gz").read_bytes()]
    assert list(Corpus(saved("a.csv", 'id,text\r\n1,"a\r\nb\0"\r\n'), raw=True)) == [b"a\r\nb\0"]
    assert list(Corpus(saved("a.parquet", parquet({"text": [data]})), raw=True)) == [data]


@pytest.mark.parametrize(("name", "data", "options", "words", "kept", "count"), TROUBLES, ids=lambda v: repr(v)[:24])
def test_trouble_is_an_error_or_is_counted(name, data, options, words, kept, count):
    strict = Corpus(saved(name, data), **options)
    for read in [list, lambda corpus: read_in_blocks(corpus, 2), lambda corpus: read_whole(corpus.parts(5))]:
        with pytest.raises(ValueError) as caught:
            read(strict)
        message = str(pickle.loads(pickle.dumps(caught.value)))
        assert message.startswith(name) and message.isprintable()
        assert [word for word in [*words, 'errors="skip"'] if word not in message] == []

    lenient = Corpus([name, saved("next.txt", "next")], errors="skip", **options)
    with pytest.warns(UserWarning, match="left out"):
        assert list(lenient)[:-1] == kept
        assert lenient.skipped.total() == count
        assert len(read_in_blocks(lenient, 2)) == len(kept) + 1
        assert lenient.skipped.total() == count


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("extension", [".txt", ".jsonl", ".json", ".csv"])
def test_a_cut_off_archive(packing, extension):
    texts = [str(number**5) for number in range(20_000)]
    head, record = {
        ".txt": ("", "{}\n"),
        ".jsonl": ("", '"{}"\n'),
        ".json": ("[", '"{}",\n'),
        ".csv": ("text\n", "{}\n"),
    }[extension]
    data = (head + "".join(map(record.format, texts))).encode()
    packed = PACKERS[packing](data[:1001]) + PACKERS[packing](data[1001:])
    name = saved(f"a{extension}{packing}", packed[:-500])
    with pytest.raises(ValueError, match=r"offset \d+ .* cut off"):
        list(Corpus(name, documents="line"))
    with pytest.warns(UserWarning, match="cut-off or damaged files: 1"):
        kept = list(Corpus(name, documents="line", errors="skip"))
        assert read_in_blocks(Corpus(name, documents="line", errors="skip"), 1000) == kept
    assert len(kept) > 50 and kept == texts[: len(kept)]


@pytest.mark.parametrize("packing", PACKERS)
def test_damage_to_a_later_stream_is_not_taken_for_the_end(packing):
    first, second = map(PACKERS[packing], [b"one\n", b"two\n"])
    assert list(Corpus(saved("a" + packing, first + second))) == ["one\ntwo\n"]
    for data in first + b"?" + second[1:], first + second[:-8] + b"????????", first + second[:3], bytes(100):
        with pytest.raises(ValueError, match="cut off or damaged"):
            list(Corpus(saved("a" + packing, data)))


@pytest.mark.parametrize("packing", PACKERS)
def test_padding_between_streams(packing):
    skippable_frame = b"\x50\x2a\x4d\x18\x04\0\0\0note"
    padding = skippable_frame if packing == ".zst" else bytes(100_000)
    texts = ["one" * 100_000, "", "two"]
    data = b"".join(PACKERS[packing](text.encode()) + padding for text in texts)
    assert list(Corpus(saved("a" + packing, data))) == ["".join(texts)]


def test_parquet_s_checksums_are_checked():
    data = parquet({"text": ["one", "two"]}, compression="none", write_page_checksum=True)
    assert list(Corpus(saved("a.parquet", data))) == ["one", "two"]
    with pytest.raises(ValueError, match="row group 1: this is not whole Parquet data"):
        list(Corpus(saved("a.parquet", data.replace(b"two", b"too", 1))))


def test_replacing_is_counted_and_is_only_for_bad_bytes():
    files = [
        saved("a.txt", b"caf\xe9 \xef\xbf\xbd"),
        saved("b.jsonl", b'"\\ud83d \xe9"'),
        saved("c.csv", b"text\n\xe9"),
    ]
    corpus = Corpus([*files, saved("d.parquet", parquet({"text": [b"\xe9"]}))], errors="replace")
    with pytest.warns(UserWarning, match="replaced characters: 5"):
        assert list(corpus) == ["caf\ufffd \ufffd", "\ufffd \ufffd", "\ufffd", "\ufffd"]
    with pytest.raises(ValueError, match="line 1"):
        list(Corpus(saved("e.jsonl", "{"), errors="replace"))


def test_folders_and_patterns():
    for name in ["d/b.txt", "d/a/z.TXT", "d/c.md", "d/.DS_Store", "d/.git/x.txt", "d/__MACOSX/b.txt", "d/Thumbs.db"]:
        saved(name, name)
    Path("d/a/loop").symlink_to("..")
    assert list(Corpus("d")) == ["d/a/z.TXT", "d/b.txt", "d/c.md"]
    assert list(Corpus(Path("d"), glob="*.txt")) == list(Corpus("d/**/*.txt")) == ["d/a/z.TXT", "d/b.txt"]
    assert list(Corpus("d/*")) == list(Corpus("d/**")) == list(Corpus("d"))
    assert list(Corpus("d", glob="a/*")) == ["d/a/z.TXT"]
    assert list(Corpus(["d/c.md", "d/*.txt", "d/.git"])) == ["d/c.md", "d/b.txt", "d/.git/x.txt"]
    for missing in ["e", "d/*.csv", "d/b.txt/x"]:
        with pytest.raises(FileNotFoundError, match="matches"):
            Corpus(missing)
    Path("d/broken.txt").symlink_to("nowhere")
    with pytest.raises(FileNotFoundError, match="broken.txt"):
        Corpus("d")


@pytest.mark.parametrize(
    "odd", ["a b", "[1]", "*?", "né 中", 'it\'s "x"', "-x", "~", "$HOME", "a\nb", "%20#", "\udce9"]
)
def test_odd_characters_in_paths(odd):
    saved(f"{odd}/{odd}.txt", "one")
    saved(f"{odd}/{odd}.parquet", parquet({"text": ["two"]}))
    assert list(Corpus(odd)) == ["two", "one"]
    assert list(Corpus(f"{odd}/{odd}.txt")) == list(Corpus(f"./{odd}/*.txt")) == ["one"]
    assert len(Corpus(odd).fingerprint()) == 64


def test_home_and_a_change_of_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    corpus = Corpus([saved("d/a.txt", "one"), "~/d"])
    monkeypatch.chdir("d")
    assert list(corpus) == ["one", "one"]


def test_standard_input():
    program = "from bpe_nbdev import Corpus; c = Corpus('-', file_format='jsonl'); print(c.size, list(c)); list(c)"
    done = subprocess.run([sys.executable, "-c", program], input=gzip.compress(GOOD.encode()), capture_output=True)
    assert done.stdout == b"None ['good']\n"
    assert b"standard input can be read only once" in done.stderr


def test_a_pipe():
    os.mkfifo("pipe")
    corpus = Corpus("pipe", documents="line", sample_bytes=100)
    assert corpus.size is corpus.fingerprint() is None
    with pytest.raises(ValueError, match="another process"):
        pickle.dumps(corpus.parts())
    threading.Thread(target=Path("pipe").write_text, args=["one\ntwo"], daemon=True).start()
    assert read_whole(corpus.parts()) == [b"one", b"two"]
    with pytest.raises(ValueError, match="only once"):
        list(corpus)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"documents": "lines"}, ValueError),
        ({"documents": "line", "separator": "x"}, ValueError),
        ({"separator": ""}, ValueError),
        ({"separator": b"\xff"}, ValueError),
        ({"separator": 1}, TypeError),
        ({"field": 0}, TypeError),
        ({"encoding": "hex"}, ValueError),
        ({"encoding": "gbk", "raw": True}, ValueError),
        ({"errors": "ignore"}, ValueError),
        ({"raw": "no"}, TypeError),
        ({"sample_bytes": 0}, ValueError),
        ({"sample_bytes": 1e6}, TypeError),
        ({"seed": -1}, ValueError),
        ({"glob": ""}, ValueError),
        ({"file_format": "xlsx"}, ValueError),
    ],
)
def test_bad_options_are_refused_at_once(options, error):
    with pytest.raises(error, match=next(iter(options))):
        Corpus(saved("a.txt", "x"), **options)


def test_whatever_stands_for_a_corpus():
    lines = Corpus(saved("a.txt", "one\ntwo"), documents="line")
    mixed = ["", "é", b"\xff", bytearray(b"b"), Path("a.txt"), lines, lines]
    assert read_whole(iter(mixed)) == ["", "é", b"\xff", b"b", b"one\ntwo", b"one", b"two", b"one", b"two"]
    amounts = []
    expected = [b"", "é".encode(), b"\xff", b"b", b"one\ntwo", b"one", b"two", b"one", b"two"]
    assert sum(map_documents(list, as_corpus(mixed), amounts.append), []) == expected
    assert sum(amounts) == as_corpus(mixed).size == 24
    with pytest.raises(ValueError, match="surrogate at character 1.*replace_surrogates"):
        list(map_documents(list, as_corpus("a\ud800")))


@pytest.mark.parametrize("length", [3, 5_000_000])
@pytest.mark.parametrize("given", [list, iter])
def test_a_lone_surrogate_is_placed_on_every_road(length, given):
    texts, tok = ["fine", "a " * length + "\ud800"], Tokenizer.from_merges([], special_tokens=["<|endoftext|>"])
    with ThreadPoolExecutor(1) as pool:
        for call in (
            lambda: Tokenizer.train(given(texts), 256),
            lambda: Tokenizer.train(given(texts), 256, max_memory="100MB"),
            lambda: Tokenizer.train(given(texts), 256, executor=pool),
            lambda: write_shards(tok, given(texts), "on-threads"),
            lambda: write_shards(tok, given(texts), "on-workers", executor=pool),
        ):
            with pytest.raises(ValueError, match=f"starts 'a a a .* surrogate at character {2 * length},"):
                call()


@pytest.mark.parametrize("wrong", [None, 3, {"a": 1}, {"a"}, [1], ["a", None], [["a"]], pyarrow.table({"text": ["a"]})])
def test_what_does_not(wrong):
    with pytest.raises(TypeError, match="corpus"):
        read_whole(wrong)


PATHS = ["d/a.txt", "d", "d/*.txt", "d/b.txt", "data/train", "d/typo", "books/", "~/books", "data/My Book.txt", "C:\\d"]
PATHS += ["s3://bucket/crawl", "https://example.org/d.csv?download=true", "My Notes"]
PATHS += ["my data/corpus file.txt", "my data/corpus.jsonl.gz", "corpus file.txt"]
LISTS = [["d/a.txt"], ["d", "My Notes"], ["words", "d/a.txt"], ["x.jsonl.gz", "y.jsonl.gz"], [Path("d"), "b.txt"]]
LISTS += [["b.txt", Path("d")]]
LISTS += [[f"s3://bucket/{number}" for number in range(200)]]


@pytest.mark.parametrize("corpus", PATHS + LISTS, ids=lambda corpus: repr(corpus)[:40])
def test_a_path_is_not_taken_as_text(corpus):
    saved("d/a.txt", "one"), saved("My Notes", "two")
    for given in [corpus] if isinstance(corpus, str) else [corpus, iter(corpus)]:
        with pytest.raises(ValueError, match=r"looks like a path.*Corpus\(.*bytes"):
            Tokenizer.train(given, 256)
    texts = [text.encode() for text in ([corpus] if isinstance(corpus, str) else corpus) if isinstance(text, str)]
    assert read_whole(texts[0]) + read_whole(texts[1:]) == texts


@pytest.mark.parametrize(
    "corpus",
    [
        ".",
        "*",
        "/",
        "",
        "a\0b",
        "x" * 500,
        "hello",
        "1/2",
        "and/or",
        "TCP/IP",
        "For more, see d/a.txt",
        "see d/a.txt for more",
        "e.g.",
        "\ud800",
        "d/a.txt\n",
    ]
    + [["d", "word"], ["cat", "d", "dog", "d/a.txt"], ["and/or", "his/her"], ["A page.\n", "d/a.txt"]]
    + [["https://example.org/", "https://example.org/a.txt"], [f"https://example.org/{n}" for n in range(200)]],
    ids=lambda corpus: ascii(corpus)[:40],
)
def test_short_texts_words_and_urls_are_text(corpus):
    saved("d/a.txt", "one")
    assert read_whole(corpus) == ([corpus] if isinstance(corpus, str) else corpus)


def test_a_generator_may_reuse_its_file():
    downloads = (Path(saved("a.txt", text)) for text in ("one", "two", "three"))
    assert read_whole(downloads) == [b"one", b"two", b"three"]


def test_records_beside_a_test_set_are_not_read_with_it():
    saved("d/data.jsonl", '"for training"'), saved("d/test.jsonl", '"held out"')
    with pytest.raises(ValueError, match=r"several splits \(train, test\).*dataset_split="):
        list(Corpus("d"))
    assert [list(Corpus("d", dataset_split=name)) for name in ("train", "test")] == [["for training"], ["held out"]]
    assert list(Corpus("d/test.jsonl")) == list(Corpus("d/t*")) == ["held out"]
    saved("e/data.jsonl", '"one"'), saved("e/test_cases.jsonl", '"two"')
    assert list(Corpus("e")) == ["one", "two"]


@pytest.mark.parametrize("block_bytes", [100, 10**6])
def test_a_raw_document_that_is_cut_off_is_left_out_whole(block_bytes):
    cut_off = gzip.compress(b"".join(b"%d " % number**5 for number in range(100_000)))[:-500]
    corpus = Corpus([saved("a.gz", cut_off), saved("b", "next")], raw=True, errors="skip")
    with pytest.warns(UserWarning, match="cut-off or damaged files: 1"):
        assert read_in_blocks(corpus, block_bytes) == ["next"]
