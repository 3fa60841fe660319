"""What must hold on Linux, macOS and Windows alike. The workflow runs this on each wheel, with no compiler needed."""

import hashlib
import sys
import sysconfig
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from bpe_nbdev import Corpus, TokenDataset, Tokenizer, write_shards
from bpe_nbdev.cli import main

TOK = Tokenizer.from_merges([], special_tokens=["<|endoftext|>"])


def test_the_same_corpus_gives_the_same_shards(tmp_path):
    for name in "b.txt", "C.txt", "a/z.txt", "a-.txt", "é.txt":
        (tmp_path / "corpus" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "corpus" / name).write_bytes(f"{name}\r\n".encode())
    ids = TOK.encode_batch(["C.txt\n", "a/z.txt\n", "a-.txt\n", "b.txt\n", "é.txt\n"], eos=True).ids
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for out, executor in ("here", None), ("workers", pool):
            manifest = write_shards(TOK, Corpus(tmp_path / "corpus"), tmp_path / out, executor=executor)
            assert manifest["shards"][0]["sha256"] == hashlib.sha256(ids.astype("<u2").tobytes()).hexdigest()
            assert sorted(path.name for path in (tmp_path / out).iterdir()) == ["manifest.json", "train_000000.bin"]
    assert TokenDataset(tmp_path / "here", 3)[0][0].tolist() == list(b"C.t")


def test_a_folder_is_locked_and_resumes(tmp_path):
    def texts():
        with pytest.raises(ValueError, match="another process or thread"):
            write_shards(TOK, ["b"], tmp_path)
        yield "a"

    assert write_shards(TOK, texts(), tmp_path) == write_shards(TOK, ["a"], tmp_path)


def test_training_saving_and_exporting_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_bytes("猫 the cat\r\n".encode() * 9)
    for _ in range(2):  # the second time replaces the file
        assert main(["train", "a.txt", "--vocab-size", "262", "--split", "deepseek", "-o", "a.bpe"]) == 0
    assert main(["export", "a.bpe", "--format", "hf", "-o", "hf"]) == 0
    assert Tokenizer.load("hf").same_ids(Tokenizer.train("猫 the cat\n" * 9, 262, split="deepseek"))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off():
    assert not sys._is_gil_enabled()
