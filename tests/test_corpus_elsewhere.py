"""The same files give the same documents in an archive, in a store, or with much longer lines."""

import errno
import gzip
import io
import json
import os
import pickle
import random
import shutil
import tarfile
import traceback
from pathlib import Path
from unittest.mock import Mock

import fsspec
import pytest
from corpus_cases import FILE_CASES, FOLDER_CASES, SPLITS, check_alike, outcome, parquet, records, saved, zipped
from fsspec.implementations.memory import MemoryFileSystem

from bpe_nbdev import Corpus, Tokenizer, write_shards
from bpe_nbdev.cli import main
from bpe_nbdev.corpus import _holding, as_corpus
from bpe_nbdev.data.manifest import files_as_first_released

TOK = Tokenizer.from_merges([], special_tokens=["<|endoftext|>"])


def as_first_released(corpus):
    return _holding(files_as_first_released(as_corpus(corpus).files))


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def in_zip(folder, names, separator="/"):
    return saved(
        f"{folder}.zip", zipped({name.replace("/", separator): (folder / name).read_bytes() for name in names})
    )


def in_tar(folder, names, compression=""):
    path = f"{folder}.tar.{compression}".rstrip(".")
    with tarfile.open(path, f"w:{compression}") as archive:
        for name in names:
            archive.add(folder / name, f"./{name}")
    return path


def in_store(folder, names):
    fsspec.filesystem("memory").pipe({f"{folder}/{name}": (folder / name).read_bytes() for name in names})
    return f"memory://{folder}"


CARRIERS = {
    "zip": in_zip,
    "zip from Windows": lambda folder, names: in_zip(folder, names[::-1], "\\"),
    "tar": in_tar,
    "sorted tar.gz": lambda folder, names: in_tar(folder, sorted(names, key=lambda name: name.split("/")), "gz"),
    "shuffled tar.gz": lambda folder, names: in_tar(folder, random.Random(0).sample(names, len(names)), "gz"),
    "store": in_store,
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_a_folder_reads_alike(carrier, tmp_path):
    check_alike(FOLDER_CASES, tmp_path, CARRIERS[carrier])


@pytest.mark.parametrize("carrier", ["zip", "sorted tar.gz", "store"])
def test_a_file_reads_alike(carrier, tmp_path):
    check_alike(FILE_CASES, tmp_path, CARRIERS[carrier])


@pytest.mark.parametrize("pattern", ["*", "*/", "**", "a*", "*/*.txt", "**/*.txt", "a?", "[ab]/c", "[x]", "a*/*.zip"])
@pytest.mark.parametrize("glob", ["*", "*.txt"])
def test_a_pattern_in_a_store_is_as_on_disk(pattern, glob, tmp_path):
    files = {name: name for name in ["a/1.txt", "a/c/2.txt", "ab/3.md", "ab/4.txt", "b/c/5.txt", "6.txt", "[x]/7.txt"]}
    files |= {"a/.8.txt": "hidden", "a/9.zip": zipped({"a.txt": "in the zip", "b.md": "also"})}
    for name, data in files.items():
        saved(f"crawl/{name}", data)
    on_disk = list(Corpus(f"crawl/{pattern}", glob=glob))
    assert on_disk and on_disk == list(Corpus(f"{in_store(tmp_path / 'crawl', files)}/{pattern}", glob=glob))


def test_a_glob_chooses_within_the_archives_that_a_pattern_names():
    saved("d/a.zip", zipped({"a.txt": "one", "b.md": "two"}))
    assert list(Corpus("d/*.zip", glob="*.txt")) == list(Corpus("d/a.zip", glob="*.txt")) == ["one"]


@pytest.mark.parametrize("compression", ["", "gz"])
def test_links_and_later_copies_are_as_when_unpacked(compression, tmp_path):
    saved("d/.blobs/1", "one"), saved("d/b/two.txt", "old")
    os.symlink("../.blobs/1", "d/b/link.txt"), os.symlink("..", "d/b/up"), os.link("d/.blobs/1", "d/a.txt")
    with tarfile.open(name := f"d.tar.{compression}".rstrip("."), f"w:{compression}") as archive:
        archive.add("d")
        archive.add(saved("d/b/two.txt", "two"))
    assert list(Corpus(name)) == list(Corpus("d")) == ["one", "one", "two"]
    os.symlink("/nowhere", "d/c.txt")
    with pytest.raises(ValueError, match="c.txt is a link"):
        list(Corpus(shutil.make_archive("broken", "tar", "d")))


def test_archives_nest_only_so_deep():
    data = zipped({"a.txt": "one"})
    for _ in range(2):
        data = zipped({"a.zip": data})
    assert list(Corpus(saved("a.zip", data))) == ["one"]
    with pytest.raises(ValueError, match="within 3 other archives"):
        list(Corpus(saved("a.zip", zipped({"a.zip": data}))))


def test_a_tar_in_order_takes_no_disk(monkeypatch):
    for name in "ab":
        saved(f"d/{name}.txt", name * 20_000_000)
    with tarfile.open("d.tgz", "w:gz", compresslevel=1) as archive:
        archive.add("d")
    monkeypatch.setattr("tempfile.tempdir", "nowhere")
    assert sum(len(block) for block, _ in Corpus("d.tgz").blocks()) == 40_000_000


def test_what_precedes_the_damage_in_a_tar_is_kept_on_request(tmp_path):
    texts = {name: random.Random(name).randbytes(50_000).hex() for name in "cabd"}
    for name, text in texts.items():
        saved(f"d/{name}", text)
    archive = Path(in_tar(tmp_path / "d", texts, "gz"))
    archive.write_bytes(archive.read_bytes()[:-20_000])
    assert outcome(archive, {"errors": "skip"})[0] == [texts[name] for name in "abc"]


def test_the_first_release_s_rules_keep_its_documents_and_its_fingerprint(tmp_path):
    files = SPLITS | {"README.md": "About"} | records("state.json")
    for name, data in files.items():
        saved(f"d/{name}", data)
    archive = Corpus(in_tar(tmp_path / "d", files))
    assert list(as_first_released(archive)) == [*SPLITS, "About", "state.json"]
    assert as_first_released(archive).fingerprint() == archive.fingerprint()
    assert list(as_first_released(Path("d"))) == sorted(SPLITS)


def test_shards_that_were_begun_by_those_rules_are_finished_by_them(tmp_path, monkeypatch):
    for name, data in SPLITS.items():
        saved(f"d/{name}", data)
    corpus = Corpus(in_tar(tmp_path / "d", SPLITS))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("bpe_nbdev.data.checkpoints.Checkpoints.finish", Mock(side_effect=KeyboardInterrupt))
        write_shards(TOK, as_first_released(corpus), "out", shard_tokens=50)
    checkpoint = Path("out/.unfinished/progress.json")
    stored = json.loads(checkpoint.read_bytes())
    del stored["settings"]["reader"]  # which that release did not write
    checkpoint.write_text(json.dumps(stored))
    expected = write_shards(TOK, [name.encode() for name in SPLITS], "whole", shard_tokens=50)
    assert write_shards(TOK, corpus, "out", shard_tokens=50)["shards"] == expected["shards"]


# Longer lines. Each "§" stands for some padding.

LONG_CASES = [
    ("a.jsonl", '{"id": "§", "text": "a§"}\n{"text": "b§"}\n', {}),
    ("a.json", '{"id": "§", "text": "a§"}\n{"text": "b§"}\n{broken}', {"errors": "skip"}),
    ("a.json", '{"id": "§",\n "text": "a§"}\n{"text": "b§"}', {}),
    ("a.json", '[{"id": ["§", {"]": "\\\\"}], "text": "a§\\"}"},\n"b§"]', {}),
    ("a.json", '[{"text": "a§"}, {"text": "b§', {"errors": "skip"}),
    ("a.part", '{"id": "§", "text": "a"}\n', {}),
    ("a.csv", 'Title §\nid §,text\n1,"a§\n""§""\nb"\n2,c§\n', {}),
    ("a.csv", '1;a§\n2;"b\n§"\n', {"column_names": ["id", "text"]}),
    ("a.csv", "id,text\n" + "1,a\n" * 40 + '1,"a\n§\n§\n"\n2,"b\n§', {"errors": "skip"}),
    ("a.txt", "a§\r\n \r\nb§", {"documents": "line"}),
    ("a.txt", "a§ café", {"encoding": "cp1252"}),
]


@pytest.mark.parametrize(("name", "text", "options"), LONG_CASES, ids=lambda value: repr(value)[:24])
def test_longer_lines_read_alike(name, text, options):
    short = outcome(saved(name, text.replace("§", "_")), options)
    padding = "_" * 100_000
    long = outcome(saved(name, text.replace("§", padding)), options)
    assert short == (long if isinstance(long, str) else ([one.replace(padding, "_") for one in long[0]], long[1]))


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv"])
def test_records_long_enough_to_be_looked_through_first(name):
    long = 'words "in" [marks}\\\n' * 900_000
    texts = ["first"] * 40 + [long, "last"]
    data = {
        "a.jsonl": lambda: "\n".join(map(json.dumps, texts)),
        "a.json": lambda: json.dumps([{"text": text} for text in texts]),
        "a.csv": lambda: "text\n" + "".join('"' + text.replace('"', '""') + '"\n' for text in texts),
    }[name]()
    assert list(Corpus(saved(name, data))) == texts


# A store that fails, at a URL with secrets

SECRETS = ["hunter2", "s3cr3t/part", "t0ken"]


class FailingStore(MemoryFileSystem):
    protocol, cachable, fails_at = "failing", False, None

    @classmethod
    def _strip_protocol(cls, path):
        return MemoryFileSystem._strip_protocol(path.rpartition("@")[2].partition("?")[0])

    def fail(self, step):
        if step == self.fails_at:
            try:
                raise KeyError(SECRETS)
            except KeyError as error:
                raise TimeoutError(f"as hunter2, sent on to https://mirror.invalid/a?sign={SECRETS[2]}") from error

    def ls(self, path, **options):
        self.fail(f"listing {path.rpartition('/')[2]}")
        return super().ls(path, **options)

    def _open(self, path, *arguments, **options):
        self.fail("opening")
        file = io.BytesIO(super()._open(path, *arguments, **options).getvalue())
        return type("File", (io.BufferedReader,), {"read": lambda _, size: self.fail("reading") or file.read(size)})(
            file
        )


def all_that_is_said(error):
    """The text of an error, and of every one that it links to, shown or not."""
    links = [link for link in (error.__cause__, error.__context__) if link]
    return "".join([repr(error), *traceback.format_exception_only(error), *map(all_that_is_said, links)])


@pytest.fixture
def url(tmp_path):
    fsspec.register_implementation("failing", FailingStore, clobber=True)
    return f"failing://hunter2:s3cr3t/part@{tmp_path.name}/{{}}?token=t0ken"


@pytest.mark.parametrize("step", ["listing deep", "opening", "reading"])
@pytest.mark.parametrize(
    ("name", "data"),
    [("a.txt.gz", gzip.compress(b"a")), ("a.parquet", parquet({"text": ["a"]})), ("a.zip", zipped({"a": "a"}))],
    ids=["gzip", "Parquet", "zip"],
)
def test_a_failing_store_is_an_error_even_when_skipping(step, name, data, url, tmp_path, monkeypatch):
    fsspec.filesystem("memory").pipe(f"{tmp_path.name}/d/deep/{name}", data)
    assert list(Corpus(url.format("d"))) == ["a"]
    monkeypatch.setattr(FailingStore, "fails_at", step)
    with pytest.raises(OSError, match="cannot be read") as caught:
        list(Corpus(url.format("d"), errors="skip"))
    assert pickle.loads(pickle.dumps(caught.value)).errno == errno.EIO
    assert [secret for secret in SECRETS if secret in all_that_is_said(caught.value)] == []


def test_a_store_that_lists_a_folder_and_will_not_describe_it(url, tmp_path, monkeypatch):
    def info(store, path):
        if not path.endswith(".txt"):
            raise PermissionError("Forbidden")
        return MemoryFileSystem.info(store, path)

    fsspec.filesystem("memory").pipe(f"{tmp_path.name}/d/a.txt", b"one")
    monkeypatch.setattr(FailingStore, "info", info)
    assert list(Corpus([url.format("d"), url.format("d/*"), f"memory://{tmp_path.name}*"])) == ["one"] * 3


def test_secrets_are_neither_shown_nor_stored(url, tmp_path, capsys):
    good = "".join(json.dumps({"text": f"story {number}"}) + "\n" for number in range(200))
    fsspec.filesystem("memory").pipe({f"{tmp_path.name}/a.jsonl": good.encode(), f"{tmp_path.name}/b.jsonl": b"{"})
    corpus = Corpus(url.format("a.jsonl"))
    said = [
        repr(corpus),
        repr(corpus.paths),
        repr(corpus.parts(100)),
        repr(write_shards(TOK, corpus, "out", progress=True)),
    ]
    for mistake in [
        lambda: write_shards(TOK, Corpus(url.format("*")), "unfinished", shard_tokens=100, threads=1),
        lambda: Corpus(url.format("missing")),
        lambda: Corpus(url.format("*"), glob="*.txt", dataset_split="test"),
        lambda: Corpus(Path(url.format("a.jsonl"))),
        lambda: Corpus(url.format("a.jsonl").replace("failing", "unknown")),
        lambda: Tokenizer.train(url.format("a.jsonl"), 256),
        lambda: Tokenizer.train([url.format("a.jsonl")], 256),
    ]:
        with pytest.raises((ValueError, OSError)) as caught:
            mistake()
        said.append(all_that_is_said(caught.value))
    TOK.save("a.bpe")
    for command in "compare", "audit", "tokens":
        assert main([command, "a.bpe", url.format("a.jsonl"), url.format("a.jsonl") + "2"]) == 0
    said += [*capsys.readouterr(), *(ascii(path.read_bytes()) for path in Path().rglob("*.json"))]
    assert [secret for secret in SECRETS if secret in "".join(said)] == []
