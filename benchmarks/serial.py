"""The serial share: the part of the processor time that more cores cannot divide. `python benchmarks/serial.py TEXT`.

It is the calling thread's time, plus the time for which other threads hold the GIL. serial.c measures the latter.
Each row adds up five runs, with a freshly loaded GPT-2 on two threads. The first two rows check the method.
The gain on 16 cores is a projection, by Amdahl's law: it supposes that all the rest divides evenly.
"""

import ctypes
import gzip
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet
import zstandard
from inputs import SEPARATOR

from bpe_nbdev import Corpus, PieceCounts, Tokenizer, write_shards

Work = Callable[[Tokenizer], object]


def shares(meter: ctypes.PyDLL, work: Work) -> tuple[float, float]:
    """The calling thread's share, and that of other threads with the GIL."""
    with_gil = ctypes.c_long.in_dll(meter, "nanoseconds_with_gil")

    def clocks() -> np.ndarray:
        return np.array([time.process_time_ns(), time.thread_time_ns(), with_gil.value])

    spent = np.zeros(3)
    for _ in range(5):
        tok, before = Tokenizer.from_pretrained("openai-community/gpt2"), clocks()
        result = work(tok)
        spent += clocks() - before
        del result
    return spent[1] / spent[0], spent[2] / spent[0]


def on_a_worker(function: Callable[..., object], argument: object) -> Work:
    return lambda _: ThreadPoolExecutor(1).submit(function, argument).result()


def to_shards(corpus: Corpus) -> Work:
    def work(tok: Tokenizer) -> object:
        out = tempfile.TemporaryDirectory()
        write_shards(tok, corpus, out.name, threads=2, progress=False)
        return out  # deleted once the clocks have been read

    return work


def write_files(documents: list[str], folder: Path) -> None:
    records = [json.dumps({"id": n, "text": text}, ensure_ascii=False) + "\n" for n, text in enumerate(documents)]
    (folder / "a.jsonl").write_text("".join(records), "utf-8")
    pyarrow.parquet.write_table(pyarrow.table({"text": documents}), folder / "a.parquet", row_group_size=500)
    for number in range(50):
        data = "".join(records[number::50]).encode()
        (folder / f"{number}.jsonl.gz").write_bytes(gzip.compress(data, 1))
        (folder / f"{number}.jsonl.zst").write_bytes(zstandard.compress(data))
    whole = gzip.compress("".join(records).encode(), 1)
    for number in range(4):
        (folder / f"large-{number}.jsonl.gz").write_bytes(whole)


def main(text: Path, folder: Path) -> None:
    warnings.filterwarnings("ignore", "the spellings of special tokens")  # the separators, in the one document
    meter = ctypes.PyDLL(os.environ["LD_PRELOAD"])
    start = meter.start
    time.sleep(0.001)  # drops and takes the GIL
    start()
    data = text.read_bytes()
    documents = data.decode().split(SEPARATOR.decode())
    lines = [line for document in documents for line in document.split("\n")]
    write_files(documents, folder)
    rows = {
        "check: Python on a worker": (None, on_a_worker(sum, range(10**7))),
        "check: a hash on a worker": (None, on_a_worker(hashlib.sha512, data)),
        "documents as str": (0.05, lambda tok: tok.encode_batch(documents, threads=2)),
        "lines as str": (0.12, lambda tok: tok.encode_batch(lines, threads=2)),
        "a text file to shards": (0.05, to_shards(Corpus(text, separator=SEPARATOR))),
        "the same, as one document": (0.05, to_shards(Corpus(text))),
        "the same, with bad bytes replaced": (0.05, to_shards(Corpus(text, separator=SEPARATOR, errors="replace"))),
        "JSON Lines to shards": (0.05, to_shards(Corpus(folder / "a.jsonl"))),
        "Parquet to shards": (0.05, to_shards(Corpus(folder / "a.parquet"))),
        "50 gzipped JSON Lines files to shards": (0.05, to_shards(Corpus(folder / "[0-9]*.gz"))),
        "4 such files of 100 MB each": (0.05, to_shards(Corpus(folder / "large-*.gz"))),
        "50 files of JSON Lines in Zstandard": (0.05, to_shards(Corpus(folder / "*.zst"))),
        "counting pieces": (0.12, lambda _: PieceCounts.from_corpus(text, "gpt2", threads=2)),
    }
    print("| Work | Calling thread | Others, with the GIL | Serial share | Required | Projected gain on 16 cores |")
    print("|---|--:|--:|--:|---|--:|")
    for title, (required, work) in rows.items():
        calling, with_gil = shares(meter, work)
        share = calling + with_gil
        verdict = f"{required:.0%}" + ", **missed**" * bool(share > required) if required else ""
        gain = 1 / (share + (1 - share) / 16)
        print(f"| {title} | {calling:.1%} | {with_gil:.1%} | {share:.1%} | {verdict} | {gain:.1f}× |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if os.environ.get("LD_PRELOAD", "").endswith("serial.so"):
            main(Path(sys.argv[1], "mixed.txt"), Path(scratch))
        else:
            library = os.path.join(scratch, "serial.so")
            subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).with_suffix(".c"), "-o", library], check=True)
            subprocess.run([sys.executable, *sys.argv], env=os.environ | {"LD_PRELOAD": library}, check=True)
