"""Files as people keep them: each is read rightly, or draws a message whose advice works."""

import csv
import gzip
import inspect
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import threading
import warnings
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from conftest import ROOT
from corpus_cases import feather, parquet, records, saved, zipped

import bpe_nbdev
from bpe_nbdev import Corpus, TokenDataset, Tokenizer, write_shards
from bpe_nbdev.cli import main
from bpe_nbdev.formats.gguf import I32, STRING, U32, Value, pack_keys, read_keys

TOK = Tokenizer.from_merges([(97, 98)], split="gpt2", special_tokens=["<|endoftext|>"])
LINES = b'{"text": "one", "content": "1"}\n{"text": "two", "content": "2"}\n'
TABLE = pyarrow.table({"text": ["one", "two"], "tags": [["a", "b"], []], "data": [{"text": "x"}, {"text": "y"}]})


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


AMBIGUOUS = {  # a file, the options that fail, the advice, the options that work, and the documents
    "other name": ("0.part", LINES, {"field": "content"}, "file_format=", {"file_format": "jsonl"}, ["1", "2"]),
    "no name": ("xaa", LINES, {}, "file_format=", {"file_format": "jsonl"}, ["one", "two"]),
    "pandas": (
        "a.csv",
        ",type,body\n0,text,a\n1,image,b\n",
        {},
        r"no field 'text'.*'body'",
        {"field": "body"},
        ["a", "b"],
    ),
    "quotes": (
        "a.tsv",
        'id\ttext\n1\t"a\n2\tb\n3\tc"\n',
        {},
        "unquoted-tsv",
        {"file_format": "unquoted-tsv"},
        ['"a', "b", 'c"'],
    ),
    "appended": (
        "a.csv",
        "text\na\ntext\nb\n",
        {},
        "header again",
        {"column_names": ["text"], "skip_lines": 1},
        ["a", "text", "b"],
    ),
    "no header": ("a.csv", "1;a\n2;b\n", {}, "column_names=", {"column_names": ["id", "text"]}, ["a", "b"]),
    "title": ("a.csv", "Report,2024\nid,text\n1,a\n", {}, "skip_lines=", {"skip_lines": 1}, ["a"]),
    "wrapped": (
        "a.json",
        '{"data": [{"text": "a"}, {"text": "b"}]}',
        {},
        "field=",
        {"field": "data.*.text"},
        ["a", "b"],
    ),
    "list": ("a.jsonl", '{"text": ["a", "b"]}', {}, r'"text\.\*"', {"field": "text.*"}, ["a", "b"]),
    "nested": ("a.jsonl", '{"data": {"text": "a"}}', {}, "field=", {"field": "data.text"}, ["a"]),
    "array as lines": ("a.jsonl", '[\n{"text": "a"}\n]', {}, 'file_format="json"', {"file_format": "json"}, ["a"]),
    "separator": ("a.jsonl", LINES, {"separator": "--"}, "does not apply", {"separator": None}, ["one", "two"]),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_an_ambiguous_file_names_the_option_that_settles_it(case):
    name, data, options, advice, remedy, documents = AMBIGUOUS[case]
    with pytest.raises(ValueError, match=advice):
        list(Corpus(saved(name, data), **options))
    assert list(Corpus(name, **options | remedy)) == documents


def test_other_names_joined_tables_and_no_global_change():
    limit = csv.field_size_limit()
    assert list(Corpus([saved("a.jsonl.gzip", gzip.compress(LINES)), saved("a.jl", LINES)], field="content")) == [
        *"1212"
    ]
    assert list(Corpus(saved("a.csv", "\ufefftext\na\n\ufefftext\n" + "b" * 200_000))) == ["a", "b" * 200_000]
    assert list(Corpus(saved("b.csv", "\ufeffid,text\n1,a\n" * 2))) == ["a", "a"]
    assert csv.field_size_limit() == limit < 200_000


def test_json_lines_on_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(LINES)))
    with pytest.raises(ValueError, match="file_format="):
        list(Corpus("-", field="content"))
    assert list(Corpus("-", field="content", file_format="jsonl")) == ["1", "2"]


def test_an_empty_cell_is_named_or_counted():
    with pytest.raises(ValueError, match='line 3: .* is empty.*errors="skip"'):
        list(Corpus(saved("a.csv", "id,text\n1,a\n2,\n3,b\n")))
    with pytest.warns(UserWarning, match="records without text: 1"):
        assert list(Corpus("a.csv", errors="skip")) == ["a", "b"]


@pytest.mark.parametrize("encoding", ["cp1252", "gbk", "utf-16-le"])
def test_a_utf8_file_among_others_is_not_garbled(encoding):
    text = "The menu of a café\n"
    saved("mixed/new.txt", text), saved("mixed/old.txt", text.encode(encoding))
    with pytest.raises(ValueError, match="new.txt is valid UTF-8"):
        list(Corpus("mixed", encoding=encoding))
    with pytest.warns(UserWarning, match="files in UTF-8: 1"):
        assert list(Corpus("mixed", encoding=encoding, errors="skip")) == [text]


OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
FOREIGN = [
    *((name, zipped({"[Content_Types].xml": ""}), "workbook.*CSV") for name in ["a.xlsx", "a.XLSM", "a.ods"]),
    *((name, zipped({"[Content_Types].xml": ""}), r"Word file.*\.txt") for name in ["a.docx", "a.odt"]),
    *((name, zipped({"xl/workbook.xml": ""}), "workbook.*CSV") for name in ["renamed.csv", "renamed.json"]),
    ("a.xls", OLD_OFFICE, "workbook.*CSV"),
    ("a.doc", OLD_OFFICE, r"Word file.*\.txt"),
    ("renamed.txt", OLD_OFFICE, "Office file"),
    ("a.pptx", zipped({"ppt/presentation.xml": ""}), "presentation"),
    ("a.pdf", b"%PDF-1.4\n1 0 obj\n", "PDF.*pdftotext"),
    ("a.rtf", rb"{\rtf1\ansi Words}", "Rich Text"),
    ("part-0", parquet({"text": ["a"]}), r"Parquet.*\.parquet"),
    ("download", zipped({"a.txt": "a"}), r"zip archive.*\.zip"),
]


@pytest.mark.parametrize(("name", "data", "advice"), FOREIGN, ids=[name for name, *_ in FOREIGN])
def test_a_workbook_or_the_like_is_named(name, data, advice):
    with pytest.raises(ValueError, match=f"{name} is an? {advice}") as caught:
        list(Corpus(saved(name, data)))
    assert "raw" not in str(caught.value)


def test_descriptions_are_left_out_and_data_of_a_like_name_is_not():
    names = ["LICENSE.jsonl", "city.json", "state.json"]
    for name, data in (
        records(*names) | {"README.md": "About", "readme.txt": "About", "LICENSE.txt": "Free", "a.md5": "0"}
    ).items():
        saved(f"d/{name}", data)
    assert list(Corpus("d")) == names
    for name in "data-00000-of-00001.arrow", "cache-0123456789abcdef.arrow":
        saved(f"saved/{name}", feather({"text": ["one"]}))
    assert list(Corpus("saved")) == list(Corpus("saved", glob="*.arrow")) == ["one"]


def test_every_glob_counts(capsys):
    for name in "a.py", "b.md", "c.txt":
        saved(f"d/{name}", name)
    assert list(Corpus("d", glob=("*.md", "*.py", "a.*"))) == ["a.py", "b.md"]
    TOK.save("a.bpe")
    assert main(["shard", "a.bpe", "d", "--glob", "*.py", "--glob", "*.md", "-o", "out"]) == 0
    assert json.loads(Path("out/manifest.json").read_bytes())["documents"] == 2


WITH_SPLITS = [  # the files for training, and the others
    (["data/train-00000-of-00001.jsonl"], ["data/test-00000-of-00001.jsonl", "data/unsupervised-00000-of-00001.jsonl"]),
    (["train/a.json", "train/test_tubes.json"], ["dev/a.json"]),
    (["en/c4-train.00000-of-01024.json"], ["en/c4-validation.00000-of-00008.json"]),
    (["train_sft-0.jsonl"], ["test_sft-0.jsonl"]),
    (["TinyStories-train.txt"], ["TinyStories-valid.txt", "prompts.yaml", "notes.txt"]),
    (["wiki.train.raw"], ["wiki.valid.raw", "wiki.test.raw"]),
    (["Train/pos/1.txt"], ["Test/pos/1.txt", "imdb.vocab"]),
    (["split=train/0.jsonl"], ["split=test/0.jsonl"]),
    (["train/0.jsonl"], ["held_out/0.jsonl", "dataset_dict.json"]),
]


@pytest.mark.parametrize(("train", "others"), WITH_SPLITS, ids=lambda names: names[0])
def test_a_folder_of_splits_is_refused_until_one_is_chosen(train, others, capsys):
    for name in train + others + ["README.md"]:
        saved(f"d/{name}", json.dumps(name) if ".json" in name else name)
    for corpus in Path("d"), Corpus("d/*"), [Path("d")]:
        with pytest.raises(ValueError, match=r'splits \(train, .*dataset_split="train"'):
            write_shards(TOK, corpus, "out")
    assert list(Corpus("d", dataset_split="train")) == train
    assert set(Corpus("d", dataset_split="all")) >= {*train, others[0]}
    assert main(["train", "d", "--vocab-size", "256", "-o", "a.bpe"]) == 1
    advice = re.search(r"--dataset-split \w+", capsys.readouterr().err)[0].split()
    assert main(["train", "d", "--vocab-size", "256", "-o", "a.bpe", *advice]) == 0


def test_other_ways_to_choose_a_split():
    names = ["dev.jsonl", "train.jsonl", "unsupervised-0.jsonl"]
    for name, data in records(*names).items():
        saved(f"d/{name}", data)
    assert [list(Corpus("d", dataset_split=name)) for name in ["validation", "train", "unsupervised"]] == [
        [n] for n in names
    ]
    assert list(Corpus("d", glob=["train*", "dev*"])) == list(Corpus(["d/dev.jsonl", "d/train*"])) == names[:2]
    with pytest.raises(ValueError, match="no split 'test'.*one of train, validation"):
        Corpus("d", dataset_split="test")


def test_splits_in_and_across_archives():
    for split in "train", "test":
        saved(f"across/{split}.zip", zipped({"a.txt": split}))
    saved("within/all.zip", zipped({"train.txt": "train", "test.txt": "test"}))
    for folder in "across", "within":
        with pytest.raises(ValueError, match="several splits"):
            list(Corpus(folder))
        assert [list(Corpus(folder, dataset_split=split)) for split in ("train", "test")] == [["train"], ["test"]]


@pytest.mark.parametrize(
    "names",
    [
        ["test.py", "train.py"],
        ["a.txt", "b.txt", "night train.txt", "test.txt"],
        ["test_scores.txt", "train_fares.txt"],
        ["contest.jsonl", "training.jsonl"],
    ],
    ids=str,
)
def test_names_that_are_like_splits_by_chance(names):
    for name in names:
        saved(f"d/{name}", json.dumps(name) if ".json" in name else name)
    assert list(Corpus("d")) == names


def test_dataset_folders():
    for name in "README.md", "_SUCCESS", "_metadata", "state.json", "dataset_info.json", ".gitattributes":
        saved(f"hub/{name}", "{}")
    pyarrow.parquet.write_table(TABLE, "hub/a.parquet.gzip", compression="gzip")
    pyarrow.feather.write_feather(TABLE, "hub/b.feather")
    with pyarrow.ipc.new_stream("hub/c.arrow", TABLE.schema) as stream:
        stream.write_table(TABLE)
    for field, documents in ("text", ["one", "two"]), ("tags.*", ["a", "b"]), ("data.text", ["x", "y"]):
        assert list(Corpus("hub", field=field)) == documents * 3
    for name in "hub/d.parquet", "e.txt":
        with pytest.raises(ValueError, match="git lfs pull"):
            list(Corpus(saved(name, "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_reads_as_its_folder_and_damage_is_never_silent(kind):
    files = {"a.csv": "text\nrow", "b/c.jsonl.gz": gzip.compress(LINES), "b/d.txt": "é\r\n" * 900, "__MACOSX/x": "\0"}
    for name, data in files.items():
        saved(f"folder/{name}", data)
    archive, expected = shutil.make_archive("all", kind, "folder"), list(Corpus("folder"))
    assert list(Corpus(archive)) == expected == [text for part in Corpus(archive).parts(10) for text in part]
    assert list(Corpus(archive, glob="*.csv")) == ["row"]
    whole = Path(archive).read_bytes()
    for size in range(0, len(whole), max(len(whole) // 40, 1)):
        Path(archive).write_bytes(whole[:size])
        try:
            assert list(Corpus(archive)) == expected
        except ValueError as error:
            assert "all." in str(error)


def test_a_table_zipped_by_pandas():
    assert list(Corpus(saved("a.csv.zip", zipped({"a.csv": ",body\n0,a\n1,b\n"})), field="body")) == ["a", "b"]


@pytest.mark.parametrize(
    "member, options", [("a.txt", {"field": "content"}), ("a.jsonl", {"separator": "-"})], ids=["field", "separator"]
)
def test_an_option_that_applies_to_nothing_in_an_archive_is_an_error(member, options):
    with pytest.raises(ValueError, match="does not apply"):
        list(
            Corpus(
                saved("a.zip", zipped({member: '{"text": "a-b"}' if member == "a.jsonl" else "id,content"})), **options
            )
        )


def test_members_names_stay_text_and_nothing_is_unpacked():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("../\x1b[2J.txt", b"\xff")
    with tarfile.open("a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("/empty"), io.BytesIO())
    with pytest.raises(ValueError, match=r"\\x1b"):
        list(Corpus(["a.tar", "a.zip"]))
    assert sorted(os.listdir()) == ["a.tar", "a.zip"] and "\x1b" not in repr(Corpus(saved("\x1b.txt", "a")))


def test_broken_links():
    saved("folder/a.txt", "a")
    os.symlink("nowhere", "folder/dangling"), os.symlink("loop", "folder/loop")
    assert list(Corpus("folder", glob="*.txt")) == ["a"]
    with pytest.warns(UserWarning, match="broken links: 2"):
        assert write_shards(TOK, Corpus("folder", errors="skip"), "out")["documents"] == 1


def test_a_second_thread_is_refused():
    inside, done = threading.Event(), threading.Event()

    def slow():
        inside.set()
        done.wait(30)
        yield "ab"

    (first := threading.Thread(target=write_shards, args=(TOK, slow(), "out"))).start()
    inside.wait(30)
    with pytest.raises(ValueError, match="another process or thread"):
        write_shards(TOK, ["other"], "out")
    done.set(), first.join()
    assert TokenDataset("out", 1, verify=True)[0][0] == [256]


@pytest.mark.parametrize("victim", ["a.txt", "b.txt"])
def test_a_source_that_shrinks_or_a_shard_that_changes_is_an_error(victim, monkeypatch):
    text, note = b"some words\n" * 600_000, bpe_nbdev.data.checkpoints.Progress.note
    corpus, options = (
        Corpus([saved("a.txt", text), saved("b.txt", text)], documents="line"),
        {"shard_tokens": 500_000, "threads": 1},
    )
    with monkeypatch.context() as patch, pytest.raises(ValueError, match=f"{victim} has changed"):
        patch.setattr(
            bpe_nbdev.data.checkpoints.Progress, "note", lambda *a: (os.truncate(victim, 5_000_005), note(*a))
        )
        write_shards(TOK, corpus, "out", **options)
    saved(victim, text)
    good = Path("out/train_000000.bin").read_bytes()
    saved("out/train_000000.bin", bytes(len(good)))
    with pytest.raises(ValueError, match="train_000000.bin has changed"):
        write_shards(TOK, corpus, "out", **options)
    saved("out/train_000000.bin", good)
    assert write_shards(TOK, corpus, "out", **options) == write_shards(TOK, corpus, "whole", **options)


def test_our_own_output_is_left_out():
    saved("data/a.txt", "abab")
    first = write_shards(TOK, [Path("data")], "data/out")
    for paths in [Path("data")], sorted(Path("data").iterdir()), sorted(Path("data").rglob("*.*")):
        assert write_shards(TOK, paths, "data/out") == first
    assert Tokenizer.train(Path("data"), 257).merges == [(97, 98)]


def test_layouts_that_their_consumer_would_misread():
    with pytest.warns(UserWarning, match="shorter than a batch"):
        write_shards(TOK, ["ab"], "short", format="llmc")
    with pytest.raises(ValueError, match="llm.c seeks with an int"):
        write_shards(TOK, ["ab"], "huge", format="llmc", shard_tokens=2**30 + 1)
    write_shards(TOK, ["ab"], "out", dtype="uint32")
    assert Path("out/train_000000.bin").stat().st_size == 8 and TokenDataset("out", 1)[0][1] == [257]
    with pytest.warns(UserWarning, match="make no row"):
        TokenDataset("out", 9)


def test_a_missing_byte_is_placed_and_can_be_dropped():
    tok = Tokenizer(bpe_nbdev.core.model.build_model([b"a", b"b"], [])).with_special_tokens(["<|endoftext|>"])
    corpus = Corpus(saved("a.txt", "ab\na\x04b"), documents="line")
    with pytest.raises(ValueError, match="a.txt, in the text that starts 'a.x04b': .*drop_missing"):
        write_shards(tok, corpus, "out")
    assert write_shards(tok, corpus, "out", drop_missing=True)["tokens"] == 6
    assert (
        tok.spans("a\x04b", drop_missing=True) == [(0, 1), (2, 3)] and tok.show("a\x04b", drop_missing=True).total == 2
    )


def test_gguf_keeps_its_end_of_turn_and_its_unused_ids():
    TOK.with_special_tokens(bos_token="<|endoftext|>").export("a.gguf", "gguf")
    keys = read_keys(Path("a.gguf"))
    tokens, types = (keys[f"tokenizer.ggml.{name}"].data for name in ("tokens", "token_type"))
    changes = {
        "tokens": Value(STRING, tokens + [f"[PAD{n}]" for n in range(40)]),
        "token_type": Value(I32, types + [5] * 40),
        "eot_token_id": Value(U32, 257),
    }
    saved("a.gguf", pack_keys(keys | {f"tokenizer.ggml.{name}": value for name, value in changes.items()}))
    tok = Tokenizer.load("a.gguf")
    tok.export("b.gguf", "gguf")
    assert tok.vocab_size == 298 and read_keys(Path("b.gguf"))["tokenizer.ggml.eot_token_id"].data == 257


def test_settings_beside_a_vocabulary_are_followed_or_reported():
    tok = Tokenizer.train(inspect.getsource(csv), 600, split="gpt2", special_tokens=["<a>", "<b>"])
    tok.export("hf", "hf")
    saved("hf/config.json", '{"eos_token_id": [599, 598], "bos_token_id": 598}')
    saved("hf/tokenizer_config.json", '{"add_bos_token": true}')
    Tokenizer.load("hf").export("a.gguf", "gguf")
    keys = read_keys(Path("a.gguf"))
    assert (keys["tokenizer.ggml.eos_token_id"].data, keys["tokenizer.ggml.add_bos_token"].data) == (599, True)
    model = json.loads(Path("hf/tokenizer.json").read_bytes())["model"]
    saved("old/vocab.json", json.dumps(model["vocab"]))
    saved("old/merges.txt", "\n".join(m if isinstance(m, str) else " ".join(m) for m in model["merges"][:100]))
    with pytest.raises(ValueError, match="cut short"):
        Tokenizer.load("old")
    TOK.save("hf/tokenizer.bpe")
    with pytest.raises((ValueError, UserWarning), match="tokenizer.json"), warnings.catch_warnings(action="error"):
        Tokenizer.load("hf")


def test_slips_get_a_hint(capsys):
    with pytest.raises(FileNotFoundError, match="from_pretrained"):
        Tokenizer.load("gpt2")
    with pytest.raises(ValueError, match="looks like a path"):
        Tokenizer.train("data/corpsu.txt", 257)
    with pytest.raises(ValueError, match="lone surrogate"):
        TOK.encode("a\ud83d")
    assert main(["train", saved("a.txt", "猫猫"), "--vocab-size", "258", "--sample-bytes", "1GB", "-o", "a.bpe"]) == 0
    for arguments in ["show", "a.bpe", "猫"], ["inspect", "a.bpe", "--vocab"]:
        command = [sys.executable, "-m", "bpe_nbdev", *arguments]
        assert b"\\u732b" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


def test_a_clone_that_hides_the_package_says_so():
    shutil.copytree(ROOT / "bpe_nbdev", "bpe_nbdev", ignore=shutil.ignore_patterns("_engine*"))
    done = subprocess.run([sys.executable, "-S", "-c", "import bpe_nbdev"], capture_output=True, text=True)
    assert "hides any installed copy" in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "shard a.bpe a.txt -o out",
        "tokens a.bpe a.txt",
        "encode a.bpe a.txt",
        "show a.bpe a-b",
        "chunks a.bpe a.txt --max-tokens 5",
        "audit a.bpe a.txt",
        "compare a.bpe a.txt",
    ],
)
def test_following_a_commands_advice_works(command, capsys):
    Tokenizer(bpe_nbdev.core.model.build_model([b"a", b"b"], [])).with_special_tokens(["<|endoftext|>"]).save("a.bpe")
    saved("a.txt", "a-b")
    assert main(command.split()) == 1
    assert main([*command.split(), re.search(r"--[a-z-]+", capsys.readouterr().err)[0]]) == 0


def test_commands_for_records_and_shards(capsys):
    TOK.with_special_tokens(["<end>"]).save("a.bpe")
    assert main(["encode", "a.bpe", saved("a.jsonl", LINES), "--field", "content", "--eos"]) == 0
    assert capsys.readouterr().out == "49 257\n50 257\n"
    assert (
        main(["shard", "a.bpe", "a.jsonl", "--eos-token", "<end>", "-o", "out"])
        == main(["peek", "out", "--start", "3"])
        == 0
    )
    assert "[258, 116, 119, 111, 258]" in capsys.readouterr().out


def test_encode_takes_the_flags_that_its_messages_advise(capsys):
    TOK.save("a.bpe")
    command = ["encode", "a.bpe", saved("a.csv", b"Title\n1,\xe9\n2,\n"), "--encoding", "cp1252", "--errors", "skip"]
    command += ["--skip-lines", "1", "--column-name", "id", "--column-name", "body"]
    assert main([*command, "--field", "body"]) == 0 and capsys.readouterr().out == "195 169\n"
    assert main(command) == 1 and "is for records" in capsys.readouterr().err


def test_chat_reads_tools_that_are_stored_as_a_string(capsys):
    TOK.with_chat_template("{{ tools[0].name }}{{ messages[0].content }}").save("a.bpe")
    record = {"messages": [{"role": "user", "content": "a"}], "tools": '[{"name": "ab"}]'}
    assert main(["chat", "a.bpe", saved("a.jsonl", json.dumps(record)), "--learn", "all", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ids"] == [256, 97]


def test_a_corpus_tells_what_sharding_left_out(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "a"}\n{broken\n')
    corpus = Corpus(tmp_path / "a.jsonl", errors="skip")
    with pytest.warns(UserWarning, match="1"):
        manifest = write_shards(Tokenizer.from_merges([]), corpus, tmp_path / "out", eos=False)
    assert corpus.skipped == manifest["skipped"]
    assert corpus.skipped.total() == 1
