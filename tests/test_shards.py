import errno
import hashlib
import itertools
import json
import os
import pickle
import resource
import shutil
import signal
import struct
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
from confinement import cap, exit_status
from corpus_tools import sized, small
from shard_tools import END, contents, stories, write_json_lines

import bpe_nbdev
from bpe_nbdev import (
    CharTokenizer,
    Corpus,
    SimpleVocab,
    TokenDataset,
    Tokenizer,
    VocabConfig,
    as_tokenizer,
)
from bpe_nbdev.cli import main
from bpe_nbdev.corpus.options import Sizes

FORMATS = ["bin", "llmc", "megatron"]
TEXTS = stories(200)
TOK = Tokenizer.train(TEXTS, 300, special_tokens=[END, "<s>"])
WITH_BOS = TOK.with_special_tokens(bos_token="<s>")


SMALL = small(8000, part_bytes=5000, block_bytes=2000)


def write_shards(tok, corpus, out_dir, sizes=SMALL, **options):
    """The real one, in small parts unless a test asks for others."""
    return bpe_nbdev.write_shards(tok, sized(corpus, sizes, bool(options.get("learn"))), out_dir, **options)


@pytest.fixture
def corpus(tmp_path):
    return Corpus(write_json_lines(tmp_path / "stories.jsonl", TEXTS))


@pytest.mark.parametrize("format", FORMATS)
def test_shards_inside_the_corpus_folder_are_not_taken_for_its_text(corpus, tmp_path, format):
    first = write_shards(TOK, tmp_path, tmp_path / "out", format=format, shard_tokens=1000)
    assert first["documents"] == len(TEXTS)
    assert write_shards(TOK, tmp_path, tmp_path / "out", format=format, shard_tokens=1000) == first


def test_an_error_that_names_an_option_says_whose_it_is(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"body": "text"}\n')
    with pytest.raises(ValueError, match="field=") as caught:
        write_shards(TOK, tmp_path / "a.jsonl", tmp_path / "out")
    assert "Corpus(path, ...)" in caught.value.__notes__[0]


def read_megatron(path):
    index, data = path.with_suffix(".idx").read_bytes(), path.read_bytes()
    magic, version, code, count, boundaries = struct.unpack_from("<9sQBQQ", index)
    assert (magic, version, boundaries, len(index)) == (b"MMIDIDX\0\0", 1, count + 1, 34 + 20 * count + 8)
    lengths, offsets = np.frombuffer(index, "<i4", count, 34), np.frombuffer(index, "<i8", count, 34 + 4 * count)
    assert np.frombuffer(index, "<i8", -1, 34 + 12 * count).tolist() == list(range(count + 1))
    dtype = {8: "<u2", 4: "<i4"}[code]
    return [
        np.frombuffer(data, dtype, length, offset).tolist() for length, offset in zip(lengths, offsets, strict=True)
    ]


def read_shard(path, format, wide=False):
    """As the programs that the formats belong to read them, without the manifest."""
    if format == "megatron":
        return sum(read_megatron(path), [])
    ids = np.fromfile(path, "<u4" if wide else "<u2", offset=1024 if format == "llmc" else 0).tolist()
    if format == "llmc":
        start = [20240801, 7] if wide else [20240520, 1]
        assert np.fromfile(path, "<i4", 256).tolist() == [*start, len(ids)] + [0] * 253
    return ids


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("top_id", [400, 65_498, 65_535, 65_536])
def test_the_layouts(corpus, tmp_path, format, top_id):
    tok, out = TOK.with_special_tokens({"<end>": top_id}, eos_token="<end>"), tmp_path / "out"
    manifest = write_shards(tok, corpus, out, format=format, shard_tokens=1000)
    documents = [tok.encode(text, eos=True) for text in TEXTS]
    paths = sorted(out.glob("*.bin"))
    shards = [read_shard(path, format, wide=top_id > 65_535) for path in paths]
    assert sum(shards, []) == sum(documents, [])
    if format == "megatron":
        assert sum(map(read_megatron, paths), []) == documents
        assert all(
            len(ids) - len(read_megatron(path)[-1]) < 1000 <= len(ids)
            for ids, path in zip(shards[:-1], paths[:-1], strict=True)
        )
        assert manifest["dtype"] == ("uint16" if top_id < 65_499 else "int32")
    else:
        assert {len(ids) for ids in shards[:-1]} == {1000}
    assert manifest == json.loads((out / "manifest.json").read_text())
    assert (manifest["tokenizer_fingerprint"], manifest["documents"]) == (tok.fingerprint, len(TEXTS))
    assert [(shard["tokens"], shard["documents"], shard["sha256"]) for shard in manifest["shards"]] == [
        (len(ids), ids.count(top_id), hashlib.sha256(path.read_bytes()).hexdigest())
        for ids, path in zip(shards, paths, strict=True)
    ]
    inputs, targets = TokenDataset(out, 2100, verify=True)[0]
    assert [*inputs, targets[-1]] == sum(documents, [])[:2101]


@pytest.mark.parametrize("format", FORMATS)
def test_validation_takes_whole_documents(corpus, tmp_path, format):
    options = {"format": format, "shard_tokens": 500, "validation_fraction": 0.1, "validation_by": "position"}
    write_shards(WITH_BOS, corpus, tmp_path / "out", eos=False, **options)
    train, held_out = (
        TOK.decode(sum((read_shard(path, format) for path in sorted(tmp_path.glob(f"out/{name}_*.bin"))), [])).split(
            "<s>"
        )[1:]
        for name in ("train", "val")
    )
    assert len(held_out) == 20
    assert train == [text for text in TEXTS if text not in held_out]
    assert held_out == [text for text in TEXTS if text in held_out]


@pytest.mark.parametrize("format", FORMATS)
def test_the_bytes_depend_on_nothing_else(tmp_path, format):
    texts = [*TEXTS[:50], " ".join(TEXTS * 60), *TEXTS[50:]]
    (tmp_path / "a.txt").write_text("|".join(texts), "utf-8")
    corpus, options = (
        Corpus(tmp_path / "a.txt", separator="|"),
        {"format": format, "shard_tokens": 70_000, "validation_fraction": 0.3},
    )
    write_shards(TOK, corpus, tmp_path / "one", threads=1, **options)
    with ThreadPoolExecutor(3) as pool:
        write_shards(TOK, corpus, tmp_path / "pool", executor=pool, **options)
    write_shards(TOK, corpus, tmp_path / "threads", Sizes(), threads=3, **options)
    assert contents(tmp_path / "one") == contents(tmp_path / "pool") == contents(tmp_path / "threads")
    assert (
        write_shards(TOK, texts, tmp_path / "list", **options)["shards"]
        == TokenDataset(tmp_path / "one", 1).manifest["shards"]
    )


def test_special_spellings(tmp_path):
    texts = [f"a{END}b", f"{END}<s>", "<", "s>"]
    with pytest.warns(UserWarning, match="met 3 times"):
        assert write_shards(TOK, texts, tmp_path / "text")["special_spellings"] == {END: 2, "<s>": 1}
    with pytest.warns(UserWarning, match="met 1 times"):
        write_shards(TOK, texts, tmp_path / "some", allowed_special=[END])
    write_shards(TOK, texts, tmp_path / "all", allowed_special="all")
    for name, allowed in ("text", ()), ("some", [END]), ("all", "all"):
        expected = TOK.encode_batch(texts, allowed_special=allowed, eos=True).ids.tolist()
        assert read_shard(tmp_path / name / "train_000000.bin", "bin") == expected


def test_other_tokenizers(corpus, tmp_path):
    for number, tok in enumerate([CharTokenizer.build(TEXTS), SimpleVocab.build(TEXTS, VocabConfig()).with_eos()]):
        manifest, tok = write_shards(tok, corpus, tmp_path / str(number)), as_tokenizer(tok)
        assert manifest["tokenizer_fingerprint"] == tok.fingerprint
        expected = sum(([*tok.encode(text), tok.eos_id] for text in TEXTS), [])
        assert read_shard(tmp_path / str(number) / "train_000000.bin", "bin") == expected


class Killed(BaseException):
    pass


@pytest.mark.filterwarnings("ignore:the spellings", "ignore:as errors=")
@pytest.mark.parametrize(("format", "streamed"), [("megatron", False), ("llmc", False), ("bin", True)])
def test_dying_at_any_rename_ends_with_the_same_bytes(tmp_path, monkeypatch, format, streamed):
    texts = [text + END * (number % 9 == 0) for number, text in enumerate(TEXTS)]
    path = write_json_lines(tmp_path / "a.jsonl", [*texts[:9], None, *texts[9:150], None, *texts[150:]])
    replace, options = os.replace, {"format": format, "shard_tokens": 1200, "validation_fraction": 0.3}

    def write(name):
        write_shards(TOK, iter(texts) if streamed else Corpus(path, errors="skip"), tmp_path / name, **options)

    def replace_or_die(*paths):
        if next(renames) >= last:
            raise Killed
        replace(*paths)

    write("whole")
    for last in itertools.count():
        renames, out = itertools.count(), tmp_path / str(last)
        monkeypatch.setattr(os, "replace", replace_or_die)
        try:
            write(out)
            break
        except Killed:
            monkeypatch.setattr(os, "replace", replace)
        visible = {path: path.stat().st_mtime_ns for path in out.glob("*.bin")}
        assert all(path.read_bytes() == (tmp_path / "whole" / path.name).read_bytes() for path in visible)
        write(out)
        assert contents(out) == contents(tmp_path / "whole")
        assert visible == {path: path.stat().st_mtime_ns for path in visible}
    assert last > 5


@pytest.mark.parametrize("workers", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_a_full_disk_is_reported_and_the_next_run_ends_with_the_same_bytes(corpus, tmp_path, format, workers):
    """The limit rises until all fits, so it strikes in the middle of drafts, workers' files and checkpoints."""

    def write(out):
        with ThreadPoolExecutor(1) as pool:
            write_shards(TOK, corpus, out, format=format, shard_tokens=500, executor=pool if workers else None)

    def write_within(limit, out):
        cap(resource.RLIMIT_FSIZE, limit)
        try:
            write(out)
        except OSError as error:
            assert error.errno == errno.EFBIG and error.filename.startswith(str(out))
        finally:
            cap(resource.RLIMIT_FSIZE, resource.RLIM_INFINITY)

    write(tmp_path / "whole")
    whole = contents(tmp_path / "whole")
    for limit in itertools.count(1, 400):
        out = tmp_path / str(limit)
        assert exit_status(partial(write_within, limit, out)) == 0
        finished = (out / "manifest.json").exists()
        assert all(path.read_bytes() == whole[path.name] for path in out.iterdir() if path.is_file())
        write(out)
        assert contents(out) == whole
        if finished:
            break
    assert limit > 2000


def test_a_real_kill_and_a_second_writer(tmp_path, capsys):
    TOK.save(tmp_path / "tok.bpe")
    text = "\n".join(text.replace("\n", " ") for text in TEXTS * 600).encode()
    (tmp_path / "a.txt").write_bytes(text)

    def command(out):
        return [
            "shard",
            str(tmp_path / "tok.bpe"),
            "-",
            "--documents",
            "line",
            "--shard-tokens",
            "200000",
            "-o",
            str(tmp_path / out),
        ]

    def start(out):
        return subprocess.Popen(
            [sys.executable, "-m", "bpe_nbdev", *command(out), "--threads", "1"], stdin=subprocess.PIPE
        )

    start("whole").communicate(text)
    with start("killed") as process:
        process.stdin.write(text[:-1000])  # returns once nearly all is read, and the rest never comes
        assert main(command("killed")) == 1
        process.send_signal(signal.SIGKILL)
    assert "another process or thread is writing" in capsys.readouterr().err
    assert list(tmp_path.glob("killed/*.bin"))
    with pytest.raises(ValueError, match="unfinished"):
        TokenDataset(tmp_path / "killed", 8)
    start("killed").communicate(text)
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")


def test_resuming_does_not_read_finished_parts_again(corpus, tmp_path):
    class Counting:
        vocab_size, eos_id, fingerprint, decode, seen, stop = 300, TOK.eos_id, "x", TOK.decode, [], TEXTS[180]

        def encode(self, text):
            if text == self.stop:
                raise Killed
            self.seen.append(text)
            return TOK.encode(text)

    tok = Counting()
    with pytest.raises(Killed):
        write_shards(tok, corpus, tmp_path / "out", shard_tokens=300, threads=1)
    tok.seen, tok.stop = [], None
    shards = write_shards(tok, corpus, tmp_path / "out", shard_tokens=300, threads=1)["shards"]
    assert len(tok.seen) < 100
    assert shards == write_shards(TOK, corpus, tmp_path / "whole", shard_tokens=300)["shards"]


@pytest.mark.parametrize("finished", [True, False])
def test_it_refuses_to_mix(tmp_path, finished):
    def dying():
        yield from TEXTS
        raise Killed

    out = tmp_path / "out"
    try:
        write_shards(TOK, TEXTS if finished else dying(), out, shard_tokens=500, threads=1)
    except Killed:
        assert list(out.glob("*.bin"))
    before = contents(out)
    for tok, texts, options, message in [
        (TOK.with_special_tokens(["<pad>"]), TEXTS, {}, "another tokenizer"),
        (TOK, TEXTS[1:], {}, "another corpus"),
        (TOK, TEXTS[:20], {}, "another corpus"),
        (TOK, write_json_lines(tmp_path / "a.jsonl", TEXTS[1:]), {}, "another corpus"),
        (TOK, TEXTS, {"format": "llmc"}, "layout 'bin', not 'llmc'"),
        (TOK, TEXTS, {"eos": False}, "eos_id"),
        *[(TOK, [*TEXTS, "more"], {}, "another corpus")] * finished,
    ]:
        with pytest.raises(ValueError, match=message):
            write_shards(tok, texts, out, shard_tokens=500, **options)
        assert contents(out) == before


def test_a_changed_file_a_changed_shard_and_other_people_s_files(corpus, tmp_path):
    write_shards(TOK, corpus, out := tmp_path / "out")
    shutil.copytree(out, tmp_path / "copy")
    (out / "train_000000.bin").write_bytes((out / "train_000000.bin").read_bytes()[::-1])
    for check in lambda: write_shards(TOK, corpus, out), lambda: TokenDataset(out, 8, verify=True):
        with pytest.raises(ValueError, match="train_000000.bin has changed"):
            check()
    with pytest.raises(ValueError, match="another corpus"):
        write_shards(TOK, write_json_lines(tmp_path / "stories.jsonl", TEXTS[::-1]), tmp_path / "copy")
    for name, message in ("weights.bin", "not from this work"), ("manifest.json", "did not write this file"):
        (folder := tmp_path / f"has {name}").mkdir()
        (folder / name).write_text("{}")
        with pytest.raises(ValueError, match=message):
            write_shards(TOK, TEXTS, folder)
        assert contents(folder) == {name: b"{}"}


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"corpus": []}, ValueError, "corpus is empty"),
        ({"tok": Tokenizer.from_merges([])}, ValueError, "no end-of-text id"),
        ({"tok": Tokenizer.from_merges([]), "eos": False, "bos": True}, ValueError, "no BOS"),
        ({"tok": CharTokenizer.build(["a"]), "bos": True}, ValueError, "no BOS"),
        ({"tok": "tok.bpe"}, TypeError, "not a tokenizer"),
        ({"format": "npy"}, ValueError, "bin, llmc, megatron"),
        ({"shard_tokens": 0}, ValueError, "shard_tokens"),
        ({"validation_fraction": 1}, ValueError, "below 1"),
        ({"validation_fraction": float("nan")}, ValueError, "below 1"),
        ({"executor": 4}, TypeError, "Executor"),
    ],
)
def test_bad_arguments_leave_nothing(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        write_shards(**{"tok": TOK, "corpus": TEXTS, "out_dir": tmp_path} | options)
    assert contents(tmp_path) == {}


def test_memory_stays_flat(tmp_path):
    peaks = []
    for copies in 500, 2500:  # of one document: some 7 and 37 MB
        (tmp_path / "a.txt").write_text(" ".join(TEXTS) * copies, "utf-8")
        tracemalloc.start()
        try:
            write_shards(TOK, tmp_path / "a.txt", tmp_path / str(copies), Sizes(), threads=1)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_windows_ranks_and_resuming(corpus, tmp_path):
    write_shards(TOK, corpus, tmp_path / "out", shard_tokens=23)
    data, ids = TokenDataset(tmp_path / "out", 30), TOK.encode_batch(TEXTS, eos=True).ids.tolist()
    windows = [tuple(ids[start : start + 31]) for start in range(0, len(ids) - 30, 31)]
    assert [(tuple(inputs), tuple(targets)) for inputs, targets in data] == [(row[:-1], row[1:]) for row in windows]
    assert data[0][0].dtype == data[0][1].dtype == np.int64
    assert len(pickle.dumps(data)) == len(pickle.dumps(TokenDataset(tmp_path / "out", 30)))

    def rows(**options):
        return [[(*row, last) for row, last in zip(x, y[:, -1], strict=True)] for x, y in data.batches(4, **options)]

    assert sum(rows(), []) == windows[: len(windows) // 4 * 4]
    ranks = [rows(seed=7, rank=rank, world_size=3) for rank in range(3)]
    assert {len(batches) for batches in ranks} == {len(windows) // 12}
    used = [row for batches in ranks for batch in batches for row in batch]
    assert len(set(used)) == len(used) and set(used) <= set(windows)
    assert rows(seed=7, rank=2, world_size=3, start_step=5) == ranks[2][5:]
    assert rows(seed=7) != rows(seed=8) != rows(seed=8, epoch=1) != rows()
    for mistake in {"rank": 1}, {"world_size": 0}, {"start_step": 10**6}, {"seed": -1}:
        with pytest.raises(ValueError, match=next(iter(mistake))):
            data.batches(4, **mistake)


def test_a_damaged_folder(corpus, tmp_path):
    manifest = write_shards(TOK, corpus, out := tmp_path / "out", shard_tokens=2000)
    with pytest.raises(ValueError, match="no validation shards"):
        TokenDataset(out, 8, part="validation")
    with pytest.raises(FileNotFoundError, match="no manifest.json"):
        TokenDataset(tmp_path, 8)
    for change in (
        {"version": 2},
        {"dtype": "float32"},
        {"shards": manifest["shards"][1:]},
        {"shards": [{}]},
        {"shards": 3},
    ):
        (out / "manifest.json").write_text(json.dumps(manifest | change))
        with pytest.raises(ValueError, match="manifest.json: "):
            TokenDataset(out, 8)
    (out / "manifest.json").write_text(json.dumps(manifest))
    os.truncate(out / "train_000001.bin", 100)
    with pytest.raises(ValueError, match="train_000001.bin has 100 bytes, not 4,000"):
        TokenDataset(out, 8)


@pytest.mark.parametrize("learn", [None, "assistant"])
@pytest.mark.parametrize("tokens, documents", [(0, -9), (0, 9), (-900, 0), (900, 0), (-1, -1)])
def test_a_part_that_now_gives_other_ids_is_not_resumed(tmp_path, monkeypatch, learn, tokens, documents):
    turns = [[{"role": "user", "content": "Tell"}, {"role": "assistant", "content": text}] for text in TEXTS]
    records = [json.dumps({"text": text, "messages": messages}) for text, messages in zip(TEXTS, turns, strict=True)]
    (tmp_path / "a.jsonl").write_text("\n".join(records))
    tok, out = TOK.with_chat_template("chatml"), tmp_path / "out"
    write = partial(
        write_shards, tok, tmp_path / "a.jsonl", out, small(8000), shard_tokens=1000, learn=learn, threads=1
    )
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("bpe_nbdev.data.checkpoints.Checkpoints.finish", Mock(side_effect=KeyboardInterrupt))
        write()
    (checkpoint,) = out.glob("*/progress.json")
    stored = json.loads(checkpoint.read_text())
    encode = (lambda n: tok.encode_chat(turns[n]).ids) if learn else (lambda n: tok.encode(TEXTS[n], eos=True))
    written = sum(len(encode(number)) for number in range(100))
    if (tokens, documents) == (-1, -1) and not learn:  # a text may be cut before its last id, but not after its end
        tokens = 1
    stored["written"] = [written + tokens, 100 + documents, 0, 0]  # as if the part had been encoded otherwise
    del stored["settings"]["reader"]
    checkpoint.write_text(json.dumps(stored))
    before = contents(out)
    with pytest.raises(ValueError, match="another corpus.*begun by an earlier release"):
        write()
    assert contents(out) == before
