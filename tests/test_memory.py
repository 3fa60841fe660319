"""Every call that takes `max_memory` keeps to it, with each kind of model and of corpus.

Run as a program, this file makes one call and prints how much the process grew.
"""

import gzip
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import regex
from corpus_tools import sized, small

from bpe_nbdev import Corpus, PieceCounts, Tokenizer
from bpe_nbdev.core.pipeline import count_pieces
from bpe_nbdev.engine import Engine
from bpe_nbdev.training.counting import CountOptions, tally_corpus

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")

LIMIT = 30_000_000
WORDS = 1_000_000  # nearly all distinct, and so ten times what fits
BACKTRACKING = regex.compile(r" ?\p{L}+|(\d)\1*")  # the back-reference keeps it in Python


def write_corpora(folder, words):
    letters = np.random.default_rng(0).integers(97, 123, (words, 8), dtype=np.uint8)
    letters[:, 0] = ord(" ")
    letters[::12, 0] = ord("\n")
    letters[::5, 1:3] = list("é".encode())
    text = letters.tobytes()
    (folder / "words.txt").write_bytes(text)
    (folder / "words.gz").write_bytes(gzip.compress(text, 1))
    (folder / "many").mkdir()
    for number, part in enumerate(np.array_split(letters, 50)):
        part.tofile(folder / "many" / f"{number}.txt")
    PieceCounts.from_corpus(text).save(folder / "words.counts")


def streamed_words():
    with open("words.txt", encoding="utf-8") as lines:
        for line in lines:
            yield from line.split()


CORPORA = {
    "generator": streamed_words,
    "list": lambda: Path("words.txt").read_text("utf-8").splitlines(),
    "str": lambda: Path("words.txt").read_text("utf-8") + "語",
    "file": lambda: Path("words.txt"),
    "files": lambda: Corpus("many"),
    "gzip": lambda: Corpus("words.gz"),
    "saved counts": lambda: Path("words.counts"),
    "counts": lambda: PieceCounts.load("words.counts"),
}
MODELS = {
    "bytes": {},
    "normalized": {"normalize": "NFKC", "split": "o200k"},
    "python": {"split": BACKTRACKING},
    "characters": {"byte_fallback": True},
}


def call_of(name, model, corpus):
    options = MODELS[model]
    old = Tokenizer.train(
        "the quick brown fox jumps over the lazy dog", 290 if model == "characters" else 260, **options
    )
    another = "another source"
    sources, parallel = {"a": corpus, "b": another, "c": corpus}, dict.fromkeys("abc", another)
    return {
        "train": lambda **limits: Tokenizer.train(corpus, 8000, **options, **limits),
        "superwords": lambda **limits: Tokenizer.train(corpus, 8000, superword_after=4000, **options, **limits),
        "parity": lambda **limits: Tokenizer.train(sources, 8000, parity=parallel, parity_after=9, **options, **limits),
        "extend": lambda **limits: old.extend(corpus, 8000, **limits),
        "scripts": lambda **limits: old.extend(corpus, 8000, scripts=["Latin"], **limits),
        "prune": lambda **limits: old.prune(corpus, old.vocab_size - 1, **limits),
        "count": lambda **limits: PieceCounts.from_corpus(corpus, **options, **limits),
        "mix": lambda **limits: PieceCounts.mix([corpus, another, corpus], [1, 2, 3], **options, **limits),
    }[name]


def resident(field):
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def growth(name, model, corpus, threads, limit):
    warnings.simplefilter("ignore")
    call = call_of(name, model, CORPORA[corpus]())
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts afresh
    before = resident("VmRSS")
    call(max_memory=int(limit), threads=int(threads))
    return resident("VmHWM") - before


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_corpora(folder := tmp_path_factory.mktemp("memory"), WORDS)
    return folder


CASES = [
    ("train", "bytes", "generator", 1),
    ("train", "normalized", "str", 2),
    ("train", "bytes", "saved counts", 1),
    ("superwords", "bytes", "generator", 2),
    ("parity", "characters", "file", 1),
    ("extend", "characters", "file", 1),
    ("scripts", "bytes", "gzip", 2),
    ("prune", "characters", "list", 2),
    ("prune", "bytes", "counts", 1),
    ("count", "python", "file", 1),
    ("mix", "normalized", "files", 1),
]


@pytest.mark.parametrize(("name", "model", "corpus", "threads"), CASES)
def test_the_limit_is_kept(folder, name, model, corpus, threads):
    grown = subprocess.check_output(
        [sys.executable, __file__, name, model, corpus, str(threads), str(LIMIT)], cwd=folder
    )
    assert int(grown) < 1.1 * LIMIT + 20e6 * threads


@pytest.mark.parametrize("prefix_rule", ["missing", "always", "first"])
@pytest.mark.parametrize("max_memory", [None, "8MB"])
def test_a_long_document_gets_one_prefix_space(prefix_rule, max_memory):
    text = "ab,ba\nab.<s>ba;" * 300
    old = Tokenizer(replace(Tokenizer.train("ab", 262, byte_fallback=True).model, prefix_rule=prefix_rule))
    engine = Engine.of(replace(old.model, split=("gpt2",)))
    counted = tally_corpus(sized([text, text], small(50)), engine, CountOptions(max_memory=max_memory)).pieces
    assert dict(counted.items()) == count_pieces([text, text], engine.model)


def test_text_with_no_safe_cut_is_cut_before_spaces():
    text = "the cat saw 11 mice " * 5000
    with pytest.warns(UserWarning, match="runs in Python"):
        Tokenizer.from_merges([], split=BACKTRACKING)
    assert PieceCounts.from_corpus(text, BACKTRACKING, max_memory="1MB") == PieceCounts.from_corpus(text, BACKTRACKING)


def test_a_stream_gives_the_superwords_of_a_list():
    documents = [b"\x1f\x8b of the cat", b"", b"\xff of the hat\r\n" * 9000, b" ", b"of the mat"]
    expected = Tokenizer.train(documents, 275, superword_after=262)
    with ThreadPoolExecutor(1) as pool:
        for executor in None, pool:
            limits = {"max_memory": "1GB", "executor": executor}
            assert Tokenizer.train(iter(documents), 275, superword_after=262, **limits) == expected


def test_saved_counts_lose_what_loaded_ones_do(tmp_path):
    counts = PieceCounts({f"{number}": number % 50 + 1 for number in range(30_000)})
    counts.save(tmp_path / "a.counts")
    with pytest.warns(UserWarning, match="rarest") as said:
        kept = counts.within("1MB")
        assert Tokenizer.train(tmp_path / "a.counts", 400, max_memory="1MB") == Tokenizer.train(kept, 400)
    assert str(said[0].message) == str(said[1].message)
    assert min(count for _, count in kept.items()) == kept.dropped.highest_count


if __name__ == "__main__":
    print(growth(*sys.argv[1:]))
