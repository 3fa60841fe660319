"""The serial share: the part of the processor time that more cores cannot divide. `python benchmarks/serial.py TEXT`.

All time counts as serial but that which worker threads spend inside the engine, so Python on a worker is serial too.
That is an upper bound, since checksums and some of NumPy also release the GIL. Medians of three, GPT-2, two threads.
"""

import gzip
import json
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow.parquet
from inputs import SEPARATOR

from bpe_nbdev import Corpus, PieceCounts, Tokenizer, _engine, write_shards

in_engine: list[float] = []


def timed(call: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any) -> Any:
        start, result = time.thread_time(), call(*arguments)
        if threading.current_thread() is not threading.main_thread():
            in_engine.append(time.thread_time() - start)
        return result

    return wrapper


def share(work: Callable[[Tokenizer], object]) -> float:
    tok = Tokenizer.from_pretrained("openai-community/gpt2")
    in_engine.clear()
    start = time.process_time()
    work(tok)
    return 1 - sum(in_engine) / (time.process_time() - start)


def to_shards(corpus: Corpus) -> Callable[[Tokenizer], object]:
    def work(tok: Tokenizer) -> None:
        with tempfile.TemporaryDirectory() as out:
            write_shards(tok, corpus, out, threads=2, progress=False)

    return work


def main(text: Path, folder: Path) -> None:
    _engine.encode_many, _engine.count = timed(_engine.encode_many), timed(_engine.count)
    documents = text.read_bytes().decode().split(SEPARATOR.decode())
    lines = [line for document in documents for line in document.split("\n")]
    (folder / "a.jsonl").write_text("\n".join(json.dumps({"text": d}, ensure_ascii=False) for d in documents), "utf-8")
    pyarrow.parquet.write_table(pyarrow.table({"text": documents}), folder / "a.parquet", row_group_size=500)
    for number in range(50):
        (folder / f"{number}.txt.gz").write_bytes(gzip.compress("".join(documents[number::50]).encode(), 1))
    rows = {
        "documents as str": (0.05, lambda tok: tok.encode_batch(documents, threads=2)),
        "lines as str": (0.12, lambda tok: tok.encode_batch(lines, threads=2)),
        "a text file to shards": (0.05, to_shards(Corpus(text, separator=SEPARATOR))),
        "JSON Lines to shards": (0.05, to_shards(Corpus(folder / "a.jsonl"))),
        "Parquet to shards": (0.05, to_shards(Corpus(folder / "a.parquet"))),
        "50 gzip files to shards": (0.05, to_shards(Corpus(folder / "*.gz"))),
        "counting pieces": (0.12, lambda _: PieceCounts.from_corpus(text, "gpt2", threads=2)),
    }
    print("| Work | Serial share | Required | Projected gain on 16 cores |\n|---|--:|---|--:|")
    for title, (required, work) in rows.items():
        found = median(share(work) for _ in range(3))
        verdict = f"{required:.0%}" + ", **missed**" * (found > required)
        print(f"| {title} | {found:.0%} | {verdict} | {1 / (found + (1 - found) / 16):.1f}× |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1], "mixed.txt"), Path(scratch))
