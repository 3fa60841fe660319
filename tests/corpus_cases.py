"""Corpus files of every form, tidy and not, and a check that they read alike wherever they are kept."""

import bz2
import csv
import gzip
import io
import json
import lzma
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import pyarrow
import pyarrow.feather
import pyarrow.parquet

from bpe_nbdev import Corpus

LINES = ["Plain words", 'a "quoted", semi; tab\tend', "naïve 中文 😀", "form\ffeed\u2028and\x85more", " spaces "]
RECORDS = [*LINES, "two\nlines"]


def table(delimiter, field):
    out = io.StringIO()
    rows = [["id", field, "note"], *([number, text, "x"] for number, text in enumerate(RECORDS))]
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return out.getvalue()


def objects(field):
    return [{"id": number, field: text} for number, text in enumerate(RECORDS)]


def json_lines(field):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in objects(field))


# name: (extension, text from a field's name, options, documents)
FORMS = {
    "file": (".txt", lambda _: "\n".join(LINES), {}, ["\n".join(LINES)]),
    "line": (".txt", lambda _: "\n".join(LINES) + "\n", {"documents": "line"}, LINES),
    "separator": (".txt", lambda _: "\n<|end|>\n".join(RECORDS), {"separator": "\n<|end|>\n"}, RECORDS),
    "paragraph": (".txt", lambda _: "\n\n".join(RECORDS) + "\n", {"separator": "\n\n"}, RECORDS),
    "jsonl": (".jsonl", json_lines, {}, RECORDS),
    "jsonl named json": (".json", json_lines, {}, RECORDS),
    "array": (".json", lambda field: json.dumps(objects(field), indent=1) + "\n", {}, RECORDS),
    "array on a line": (".json", lambda field: json.dumps(objects(field), ensure_ascii=False), {}, RECORDS),
    "array of strings": (".json", lambda _: json.dumps(RECORDS), {}, RECORDS),
    "objects": (".json", lambda field: "\n".join(json.dumps(one, indent=1) for one in objects(field)), {}, RECORDS),
    "csv": (".csv", lambda field: table(",", field), {}, RECORDS),
    "semicolons": (".csv", lambda field: table(";", field), {}, RECORDS),
    "tsv": (".tsv", lambda field: table("\t", field), {}, RECORDS),
}
SAVINGS = {
    "clean": lambda text: text.encode(),
    "UTF-8 BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 LE": lambda text: ("\ufeff" + text).encode("utf-16-le"),
    "UTF-16 BE": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16 CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.removesuffix("\n").encode(),
}


def saved(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


def parquet(columns, **options):
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), out, **options)
    return out.getvalue()


# name, data and options of files whose documents are "one" and "two"
UNTIDY = [
    ("a.txt", "\n\none\n \t\n\ntwo\n\n", {"documents": "line"}),
    ("a.txt", "\n\n\none\n\n\n\n\ntwo\n\n\n", {"separator": "\n\n"}),
    ("a.txt", "--one--\n--two--\n", {"separator": "--"}),
    ("a.txt", "one\0two\0", {"separator": "\0"}),
    ("a.jsonl", '\n{"text": "one"}\n \n\n\ufeff{"Text": "two"}\n\n', {}),
    ("a.ndjson", '{"text": 1, "body": "one"}\n"two"', {"field": "Body"}),
    ("a.log", '{"text": "one"}\n{"text": "two"}', {"file_format": "jsonl"}),
    ("a.json", "one\ntwo", {"file_format": "text", "documents": "line"}),
    ("a.json", '[]\n["one"]\n["two"]', {}),
    ("a.csv", "id,text\n\n1,one\n,\n\n2,two\n,\n", {}),
    ("a.csv", "Export of May\nid,text\n1,one\n2,two\n", {}),
    ("a.csv", "Export, of May\nBy:,me\n\nid,text\n1,one\n2,two\n", {}),
    ("a.csv", "Export;;\n;;\nid;Text;n\n1;one;1,5\n2;two;2,5\n", {}),
    ("a.csv", "Text\nid,text\n1,one\n2,two\n", {}),
    ("a.csv", "Export\ntext\none\ntwo\n", {}),
    ("a.csv", "sep=|\nid|text\n1|one\n2|two\n", {}),
    ("a.csv", 'id, text\n1, one\n2, "two"\n', {}),
    ("a.csv", "id,text,\n1,one\n2,two,,\n", {}),
    ("a.csv", ",text\n0,one\n,text\n0,two\n", {}),
    ("a.csv", '"id"\t"text"\n1\t"one"\n2\ttwo\n', {}),
    ("a.PARQUET", parquet({"id": [1, 2], "Text": ["one", "two"]}, row_group_size=1), {}),
    ("a.parquet", parquet({"text": pyarrow.array(["one", "two"]).dictionary_encode()}), {}),
    ("a.parquet", parquet({"text": pyarrow.array(["one", "two"], "large_string")}), {}),
    ("a.parquet", parquet({"text": [b"one", b"two"]}, compression="zstd"), {}),
]

GOOD = '{"text": "good"}\n'
# name, data, options, parts of the message, then the documents and counts under errors="skip"
TROUBLES = [
    ("a.txt", b"good\r\ncaf\xe9\r\n", {"documents": "line"}, ["line 2, offset 9", "encoding="], ["good"], 1),
    ("a.txt", "中文".encode("gbk"), {}, ["line 1, offset 0", "encoding=", "raw=", 'errors="replace"'], [], 1),
    ("a.txt", b"cut \xe4\xb8", {}, ["offset 4"], [], 1),
    ("a.txt", "ab".encode("utf-16") + b"c", {}, ["offset 6", "UTF-16"], [], 1),
    ("a.txt", "no mark".encode("utf-16-le"), {}, ["offset 1", "binary", "utf-16-le"], [], 1),
    ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", {}, ["offset 8", "binary", "glob=", "raw="], [], 1),
    ("a.gz", b"", {}, ["cut off"], [], 1),
    ("a.gz", b"not gzip at all", {}, ["gzip archive"], [], 1),
    ("a.zst", b"not zstd at all", {}, ["zstd archive"], [], 1),
    ("a.xz", b"not xz at all", {}, ["xz archive"], [], 1),
    ("a.jsonl", GOOD + '\n{"body": "x"}\n' + GOOD, {}, ["line 3", "'body'", "field="], ["good"] * 2, 1),
    ("a.jsonl", GOOD + '{"text": null}\n{"text": 5}\n[1]', {}, ["line 2", "null", "field="], ["good"], 3),
    ("a.jsonl", '{"Text": "a", "TEXT": "b"}', {}, ["line 1", "could be", "field="], [], 1),
    ("a.jsonl", GOOD + '{"text": "cu\n' + GOOD, {}, ["line 2", "not a whole JSON"], ["good"] * 2, 1),
    ("a.jsonl", GOOD + "[" * 100_000, {}, ["line 2"], ["good"], 1),
    ("a.jsonl", GOOD + '{"text": "\\ud83d"}', {}, ["line 2", "surrogate"], ["good"], 1),
    ("a.jsonl", GOOD.encode() + b'{"text": "\xe9"}', {}, ["line 2", "encoding="], ["good"], 1),
    ("a.jsonl", GOOD.encode() + b'{"text": "\xe9"}', {"raw": True}, ["line 2"], [b"good"], 1),
    ("a.json", GOOD + "{broken\n" + GOOD, {}, ["line 2"], ["good"] * 2, 1),
    ("a.json", f"[{GOOD},\n{{}},{GOOD}]", {}, ["line 3", "field="], ["good"] * 2, 1),
    ("a.json", f'[{GOOD},\n{{"text": "cu', {}, ["line 3", "cut off"], ["good"], 1),
    ("a.json", f"[{GOOD}", {}, ["line 2", "cut off"], ["good"], 1),
    ("a.json", f"[{GOOD}{GOOD}]", {}, ["line 2", "Expecting ','"], ["good"], 1),
    ("a.json", '{\n"data": []}', {}, ["line 1", "'data'", 'file_format="text"'], [], 1),
    ("a.csv", "Title\nid;body\n1;x\n", {}, ["line 2", "'id', 'body'", "field="], [], 1),
    ("a.csv", "kind,body\nimage,a\ntext,b\ntext,c\n", {}, ["line 1", "'kind', 'body'"], [], 1),
    ("a.csv", "id,text\n1,good\n2,\n", {}, ["line 3", "empty", "field="], ["good"], 1),
    ("a.csv", "```csv\ntext\none\n```\n", {}, ["Markdown"], [], 1),
    ("a.csv", "text,text\na,b\n", {}, ["line 1", "could be"], [], 1),
    ("a.csv", 'Title\nid,text\n1,"go\nod"\n2,a,b\n3\n', {}, ["line 5", "cells: 3"], ["go\nod"], 2),
    ("a.csv", 'id,text\n1,good\n2,"never\n3,closed\n', {}, ["line 3", "broken"], ["good"], 2),
    ("a.tsv", 'id\ttext\n1\t"Hi," I said\n2\tgood', {}, ["line 2", "unquoted-tsv"], ["good"], 1),
    ("a.parquet", parquet({"text": ["good", None]}, row_group_size=1), {}, ["row 2", "null"], ["good"], 1),
    ("a.parquet", parquet({"text": [b"good", b"\xe9"]}), {}, ["row 2", "raw="], ["good"], 1),
    ("a.parquet", parquet({"body": ["x"]}), {}, ["'body'", "field="], [], 1),
    ("a.parquet", parquet({"text": [1]}), {}, ["int64", "field="], [], 1),
    ("a.parquet", parquet({"text": ["x"]})[:-9], {}, ["not whole Parquet"], [], 1),
    ("a.parquet", b"PAR1" + bytes(9) + parquet({"text": ["x", "y"]}, row_group_size=1)[13:], {}, ["group 1"], ["y"], 1),
]


def feather(columns):
    out = io.BytesIO()
    pyarrow.feather.write_feather(pyarrow.table(columns), out)
    return out.getvalue()


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return out.getvalue()


def records(*names):
    """Files of one record each, which is the file's name."""
    return {name: json.dumps({"text": name}) for name in names}


# Each case is some files by their names, and the options to read them with.
FILE_CASES = [
    ({"data" + extension: save(text("text"))}, options)
    for extension, text, options, _ in FORMS.values()
    for save in (SAVINGS["clean"], SAVINGS["UTF-16 CRLF"])
]
FILE_CASES += [({name: data}, options) for name, data, options in UNTIDY]
FILE_CASES += [
    ({name: data}, options | {"errors": errors})
    for name, data, options, *_ in TROUBLES
    for errors in ("strict", "skip")
    if "raw" not in options  # which reads an archive as bytes
]
FILE_CASES += [
    ({"a.jsonl.gz": gzip.compress(GOOD.encode())}, {}),
    ({"a.csv.bz2": bz2.compress(b"text\none")}, {}),
    ({"a.txt.xz": lzma.compress(b"one")}, {}),
    ({"a.arrow": feather({"text": ["one", "two"]})}, {}),
    ({"a.zip": zipped({"b.txt": "two", "a.parquet": parquet({"text": ["one"]})})}, {}),
    ({"a.zip": b"PK"}, {"errors": "skip"}),
    ({"a.xlsx": zipped({"xl/workbook.xml": ""})}, {}),
    ({"a.txt": ""}, {}),
    ({"a.txt": "caf\xe9".encode("cp1252")}, {"encoding": "cp1252"}),
    ({"a.txt": "one"}, {"field": "body"}),
]
SPLITS = records("data/train-00000-of-00002.jsonl", "data/train-00001-of-00002.jsonl", "data/test-00000-of-00001.jsonl")
SOURCE_CODE = {name: name for name in ["b.py", "a/z.md", "a.py", "a b/c.py", "B.PY", "c.txt", ".git/d.py", "Thumbs.db"]}
FOLDER_CASES = [
    (SOURCE_CODE, {}),
    (SOURCE_CODE, {"glob": ["*.py", "*.md"]}),
    (SOURCE_CODE, {"glob": "a*/*"}),
    (records("b.jsonl", "a/10.jsonl", "a/9.jsonl", "a.jsonl", "[x].jsonl", "é.jsonl") | {"README.md": "About"}, {}),
    (records("city.json", "state.json") | {"LICENSE": "Free", "_SUCCESS": ""}, {}),
    ({"README.md": "About", "a.txt": "one"}, {}),
    ({"a.arrow": feather({"text": ["one"]}), "state.json": "{}", "dataset_info.json": "{}"}, {}),
    ({"a.txt": "one", "out/manifest.json": '{"format": "bpe_nbdev.shards"}', "out/train_000000.bin": b"\0\1"}, {}),
    (SPLITS, {}),
    (SPLITS | {"README.md": "About"}, {"dataset_split": "train"}),
    (SPLITS, {"dataset_split": "all"}),
    (SPLITS, {"dataset_split": "validation"}),
]


def outcome(path, options):
    """The documents and the counts of what was skipped, or the end of the error, which says what to do."""
    with warnings.catch_warnings(action="ignore"):
        try:
            corpus, amounts = Corpus(path, **options), []
            texts = list(corpus)
        except ValueError as error:
            return str(error).rpartition(": ")[2]
        parts = corpus.parts(50)
        assert [text for part in parts for text in part] == texts
        assert sum((part.skipped for part in parts), Counter()) == corpus.skipped
        list(corpus.blocks(advance=amounts.append))
        assert corpus.skipped or corpus.size in (None, sum(amounts))
        return texts, corpus.skipped


def check_alike(cases, folder, carried):
    """`carried` is given a folder and its files' names, and returns the path or URL of the same files elsewhere."""
    for number, (files, options) in enumerate(cases):
        here = folder / f"case-{number}"
        for name, data in files.items():
            saved(here / name, data)
        assert outcome(carried(here, list(files)), options) == outcome(here, options), (list(files), options)
