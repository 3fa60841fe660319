"""The cases of the local readers, on a loopback S3 and on loopback web servers."""

import base64
import gzip
import http.server
import json
import re
import threading
import traceback
import urllib.parse
from contextlib import contextmanager
from pathlib import Path

import datasets
import fsspec
import pandas
import pytest
from corpus_cases import FILE_CASES, FOLDER_CASES, check_alike, outcome, parquet, saved
from moto.server import ThreadedMotoServer

from bpe_nbdev import Corpus, Tokenizer, write_shards
from bpe_nbdev.corpus import as_conversations
from bpe_nbdev.corpus.batches import whole_documents

TOK = Tokenizer.from_merges([], special_tokens=["<|endoftext|>"])


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "test", "secret": "test"})
        store = fsspec.filesystem("s3")
        store.mkdir("cases")
        yield store
    server.stop()


def test_s3_is_as_the_disk(s3, tmp_path):
    def uploaded(folder, names):
        s3.pipe({f"cases/{folder.name}/{name}": (folder / name).read_bytes() for name in names})
        return f"s3://cases/{folder.name}"

    check_alike(FOLDER_CASES + FILE_CASES[::5] + FILE_CASES[-10:], tmp_path, uploaded)


def test_a_pattern_in_s3_matches_folders_and_sees_new_files(s3):
    s3.pipe({"cases/crawl/a.txt": b"a", "cases/crawl/b/c.txt": b"c", "cases/crawl/b/d/e.txt": b"e"})
    s3.call_s3("put_object", Bucket="cases", Key="crawl/b/", Body=b"")  # as the console marks a folder
    for url in "s3://cases/crawl/*", "s3://cases/crawl/", "s3://cases/cra*", "s3://cases/crawl/**/*.txt":
        assert list(Corpus(url)) == ["a", "c", "e"]
    s3.call_s3("put_object", Bucket="cases", Key="crawl/b/d/f.txt", Body=b"f")
    assert list(Corpus("s3://cases/crawl")) == ["a", "c", "e", "f"]
    s3.call_s3("put_object", Bucket="cases", Key="crawl/b//g.txt", Body=b"g")
    assert sorted(Corpus("s3://cases/crawl")) == ["a", "c", "e", "f", "g"]
    for missing in "s3://cases/none", "s3://cases/crawl/*.csv", "s3://no-such-bucket/a":
        with pytest.raises(FileNotFoundError, match="matches"):
            Corpus(missing)


def test_a_file_in_s3_that_is_replaced_has_changed(s3):
    s3.pipe("cases/replaced.txt", b"old\n" * 100)
    first, *_, last = Corpus("s3://cases/replaced.txt", documents="line").parts(100)
    assert set(first) == {"old"}
    s3.pipe("cases/replaced.txt", b"new\n" * 100)
    with pytest.raises(ValueError, match="has changed"):
        list(last)


class Simple(http.server.SimpleHTTPRequestHandler):
    """Python's own server, which always starts at a file's first byte."""

    def log_message(self, *_):
        pass


class Ranged(Simple):
    def do_GET(self):
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not asked:
            return super().do_GET()
        data = Path(self.translate_path(self.path)).read_bytes()[int(asked[1]) : int(asked[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)


class CutOff(Simple):
    def copyfile(self, source, target):
        target.write(source.read()[:-10])


class Sizeless(Simple):
    def send_header(self, name, value):
        if name != "Content-Length":
            super().send_header(name, value)


class Guarded(Simple):
    def send_head(self):
        if self.path.startswith("/moved"):
            self.send_response(302)
            self.send_header("Location", "/denied?signature=r3directed")
            return self.end_headers()
        if (
            self.path.startswith("/denied")
            or self.headers["Authorization"][6:] != base64.b64encode(b"ada:hunter2").decode()
        ):
            return self.send_error(403)
        return super().send_head()


@contextmanager
def serving(handler, folder):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), lambda *given: handler(*given, directory=folder)) as server:
        server.handle_error = lambda *_: None  # a client may hang up
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("handler", [Simple, Ranged])
def test_the_web_is_as_the_disk(handler, tmp_path):
    cases = [(files, options) for files, options in FILE_CASES[handler is Ranged :: 2] + FILE_CASES[-10:]]
    with serving(handler, tmp_path) as site:
        check_alike(
            cases, tmp_path, lambda folder, names: f"{site}/{folder.name}/{urllib.parse.quote(names[0])}?download=true"
        )


@pytest.mark.parametrize("handler", [Simple, Ranged, Sizeless])
def test_files_larger_than_one_request(handler, tmp_path):
    texts = [f"{number} {'word ' * 1500}" for number in range(1000)]
    saved(tmp_path / "a.jsonl", "\n".join(map(json.dumps, texts)))
    saved(tmp_path / "a.parquet", parquet({"text": texts}, compression="none", row_group_size=400))
    with serving(handler, tmp_path) as site:
        for name in "a.jsonl", "a.parquet":
            parts = Corpus(f"{site}/{name}").parts(3_000_000)
            assert [text for part in parts for text in part] == texts and (len(parts) > 1) == (handler is Ranged)


def test_a_folder_or_a_page_on_the_web_is_an_error(tmp_path):
    saved(tmp_path / "d/a.txt", "one"), saved(tmp_path / "d/a.html", "<p>two")

    class Blob(Simple):
        def guess_type(self, path):
            return "text/html"

    saved(tmp_path / "login.txt", "<!DOCTYPE html>")
    with serving(Blob, tmp_path) as site:
        for path in "", "/", "/d", "/d/", "/d/*.txt", "/d/?C=N", "/login.txt":
            with pytest.raises(ValueError, match="give the URL"):
                Corpus(site + path)
        assert list(Corpus([f"{site}/d/a.txt", f"{site}/d/a.html"])) == ["one", "<p>two"]


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_a_download_that_is_cut_off_is_an_error_even_when_skipping(name, tmp_path):
    saved(tmp_path / name, gzip.compress(b"line\n" * 9000) if name.endswith("gz") else "line\n" * 9000)
    with serving(CutOff, tmp_path) as site, pytest.raises(OSError, match="cannot be read"):
        outcome(f"{site}/{name}", {"errors": "skip"})


def test_secrets_in_a_web_address_are_used_and_never_shown(tmp_path, capsys):
    saved(tmp_path / "a.csv", "text\none"), saved(tmp_path / "bad.jsonl", "{")
    with serving(Guarded, tmp_path) as site:
        url = site.replace("//", "//ada:hunter2@") + "/{}?X-Amz-Signature=s1gn%2Fed"
        corpus = Corpus(url.format("a.csv"))
        assert list(corpus) == ["one"]
        said = [repr([corpus, corpus.paths, write_shards(TOK, corpus, tmp_path / "out", progress=True)])]
        mistakes = [url.format(name) for name in ("bad.jsonl", "missing", "moved", "denied", "")]
        for mistake in [*mistakes, url.replace("ada", "eve"), url.replace("hunter2", "hunter2[")]:
            with pytest.raises((ValueError, OSError)) as caught:
                list(Corpus(mistake))
            error = caught.value
            while error:
                said += [repr(error), *traceback.format_exception_only(error)]
                error = error.__cause__ or error.__context__
    with pytest.raises(OSError, match="cannot be read") as caught:  # the server has gone
        list(corpus)
    said += [repr(caught.value), *capsys.readouterr()]
    assert re.findall("hunter2|s1gn|r3directed", "".join(said)) == []


def test_what_datasets_saves_needs_a_split(tmp_path):
    splits = {name: datasets.Dataset.from_dict({"text": [name]}) for name in ("train", "held_out")}
    datasets.DatasetDict(splits).save_to_disk(tmp_path)
    datasets.load_from_disk(tmp_path).map(lambda row: row)  # which leaves its result beside the data
    with pytest.raises(ValueError, match=r"splits \(train, held_out\)"):
        list(Corpus(tmp_path))
    assert [list(Corpus(tmp_path, dataset_split=name)) for name in splits] == [["train"], ["held_out"]]


def test_conversations_are_the_same_records_whatever_carried_them(tmp_path):
    calls = [{"function": {"name": "f", "arguments": arguments}} for arguments in ({"a": 1}, {"b": [True], "a": "x"})]
    records = [
        {"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "tool_calls": [call]}], "id": "é"}
        for call in calls
    ]
    lines = saved(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records)))
    data = datasets.Dataset.from_json(str(lines), cache_dir=tmp_path / "cache")
    data.to_parquet(tmp_path / "a.parquet"), data.save_to_disk(tmp_path / "arrow")
    for corpus in lines, [tmp_path / "a.parquet"], tmp_path / "arrow", data, data.data.table, pandas.DataFrame(records):
        assert [record.value for record in whole_documents(as_conversations(corpus).read())] == records
