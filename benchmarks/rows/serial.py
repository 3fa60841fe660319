"""The serial share: the part of the processor's time that more cores cannot divide.

It is the calling thread's time, plus the time for which other threads hold the GIL, which serial.c measures; run.py
preloads that. The baseline is all the processor's time, so a ratio of 20 is a share of 5%.
"""

import ctypes
import gzip
import hashlib
import os
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

from inputs import END, MB, documents, records_file, scratch, text_file, tokenizer
from timing import Race, SelfTimed

from bpe_nbdev import Corpus, PieceCounts, Tokenizer, write_shards
from rows import row

serial_row = partial(row, large="start", required=1 / 0.05, rounds=3)


@cache
def nanoseconds_with_gil() -> ctypes.c_long:
    meter = ctypes.PyDLL(os.environ["LD_PRELOAD"])
    start = meter.start
    time.sleep(0.001)  # drops and takes the GIL
    start()
    return ctypes.c_long.in_dll(meter, "nanoseconds_with_gil")


def share_of(work: Callable[[Tokenizer], Any]) -> Race:
    with_gil = nanoseconds_with_gil()

    def timed_by(clock: Callable[[], float]) -> Callable[[Tokenizer, None], SelfTimed]:
        def run(tok: Tokenizer, _: None) -> SelfTimed:
            start = clock()
            output = work(tok)
            return SelfTimed(clock() - start, output)

        return run

    return Race(
        timed_by(lambda: time.thread_time() + with_gil.value / 1e9),
        lambda: [None],
        baselines={"all the processor's time": timed_by(time.process_time)},
        setup=lambda _: tokenizer("gpt2"),
        summary=None,
    )


@serial_row("A check of the method: {} on a worker", large=["Python", "hashing"], required=None)
def serial_check(name: str) -> Race:
    job = partial(sum, range(5 * MB)) if name == "Python" else partial(hashlib.sha512, bytes(50 * MB))
    return share_of(lambda _: ThreadPoolExecutor(1).submit(job).result())


@serial_row("Encode {} as documents")
def serial_documents(source: str) -> Race:
    texts = documents(text_file(source))
    return share_of(lambda tok: tok.encode_batch(texts))


@serial_row("Encode {} as lines", required=1 / 0.12)
def serial_lines(source: str) -> Race:
    lines = [line for text in documents(text_file(source)) for line in text.split("\n")]
    return share_of(lambda tok: tok.encode_batch(lines))


@serial_row("Count the pieces of {}", required=1 / 0.12)
def serial_counting(source: str) -> Race:
    path = text_file(source)
    return share_of(lambda _: PieceCounts.from_corpus(path, "gpt2"))


def compressed_files(path: Path, count: int, suffix: str) -> Corpus:
    import zstandard

    compress = zstandard.compress if suffix == "zst" else partial(gzip.compress, compresslevel=1)
    lines, folder = records_file(documents(path)).read_bytes().splitlines(keepends=True), scratch()
    for number in range(count):
        (folder / f"{number}.jsonl.{suffix}").write_bytes(compress(b"".join(lines[number::count])))
    return Corpus(folder)


def parquet_file(path: Path) -> Corpus:
    import pyarrow.parquet

    out = scratch() / "texts.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"text": documents(path)}), out, row_group_size=500)
    return Corpus(out)


SOURCES = {
    "a text file": lambda path: Corpus(path, separator=END),
    "one document": partial(Corpus, documents="file"),
    "a file with bad bytes replaced": lambda path: Corpus(path, separator=END, errors="replace"),
    "JSON Lines": lambda path: Corpus(records_file(documents(path))),
    "Parquet": parquet_file,
    "50 gzip files": partial(compressed_files, count=50, suffix="gz"),
    "4 gzip files": partial(compressed_files, count=4, suffix="gz"),
    "50 Zstandard files": partial(compressed_files, count=50, suffix="zst"),
}


@serial_row("Write {} to shards, from {}", each=list(SOURCES))
def serial_shards(source: str, kind: str) -> Race:
    warnings.filterwarnings("ignore", "the spellings of special tokens")  # the separators, in the one document
    corpus = SOURCES[kind](text_file(source))
    return share_of(lambda tok: write_shards(tok, corpus, scratch(), progress=False))
