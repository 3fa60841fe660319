"""Sharding's speed and memory, and training under max_memory. Run: python benchmarks/sharding.py TEXT_FOLDER

Each measurement has a process of its own, so that its peak memory is its own. It needs 5 GB of temporary disk space.
"""

import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from bpe_nbdev import Corpus, Tokenizer, write_shards

END, VOCAB_SIZE, REPEATS = "<|endoftext|>", 32_768, 3


def measured(function: Callable[..., float], *arguments: Any) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(with_peak, function, *arguments).result()


def with_peak(function: Callable[..., float], *arguments: Any) -> tuple[float, float]:
    """The function's result, and the process's peak memory in MB."""
    result = function(*arguments)
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def train(text: Path, saved: Path, max_memory: str | None) -> float:
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    Tokenizer.train(Corpus(text, separator=END), VOCAB_SIZE, special_tokens=[END], max_memory=max_memory).save(saved)
    return time.perf_counter() - start


def encode_in_memory(saved: Path, text: Path) -> float:
    tok, documents = Tokenizer.load(saved), [document.encode() for document in Corpus(text, separator=END)]
    start = time.perf_counter()
    tok.encode_batch(documents, eos=True)
    return time.perf_counter() - start


def shard(saved: Path, text: Path, out: Path) -> float:
    tok, start = Tokenizer.load(saved), time.perf_counter()
    write_shards(tok, Corpus(text, separator=END), out, progress=False)
    seconds = time.perf_counter() - start
    shutil.rmtree(out)
    return seconds


def repeated(text: Path, size: int, path: Path) -> Path:
    """Write the text over and over, until there are at least `size` bytes."""
    with open(path, "wb") as file:
        while file.tell() < size:
            with open(text, "rb") as source:
                shutil.copyfileobj(source, file)
            file.write(END.encode())
    return path


def training_table(text: Path, scratch: Path) -> None:
    print(f"Training {VOCAB_SIZE:,} ids on {text.stat().st_size / 1e6:.0f} MB")
    print(f"{'max_memory':>12}{'seconds':>10}{'peak MB':>10}{'same tokens':>14}")
    for max_memory in None, "100MB", "50MB", "20MB":
        seconds, peak = measured(train, text, scratch / f"{max_memory}.bpe", max_memory)
        exact, found = (set(Tokenizer.load(scratch / f"{name}.bpe").vocab) for name in (None, max_memory))
        print(f"{max_memory or 'none':>12}{seconds:10.1f}{peak:10.0f}{len(exact & found) / len(exact):14.1%}")


def sharding_table(text: Path, saved: Path, scratch: Path) -> None:
    print(f"\nSharding, best of {REPEATS}")
    print(f"{'text MB':>12}{'in memory MB/s':>16}{'sharding MB/s':>16}{'share':>8}{'peak MB':>10}")
    shares, peaks = [], []
    for size in 95 * 10**6, 10**9:
        corpus = repeated(text, size, scratch / "corpus.txt")
        megabytes = corpus.stat().st_size / 1e6
        turns = [
            (measured(encode_in_memory, saved, corpus)[0], *measured(shard, saved, corpus, scratch / "shards"))
            for _ in range(REPEATS)
        ]
        in_memory, sharding = (megabytes / min(turn[column] for turn in turns) for column in (0, 1))
        shares.append(sharding / in_memory)
        peaks.append(max(turn[2] for turn in turns))
        print(f"{megabytes:12,.0f}{in_memory:16.0f}{sharding:16.0f}{shares[-1]:8.0%}{peaks[-1]:10.0f}")
    size = (corpus := repeated(text, 3 * 10**9, corpus)).stat().st_size
    largest = max(measured(shard, saved, corpus, scratch / "shards")[1] for _ in range(REPEATS))
    print(f"{size / 1e6:12,.0f}{largest:50.0f}")
    for goal, met in (
        ("1 GB at 70% or more of the speed in memory", shares[-1] >= 0.7),
        ("1 GB in under 500 MB", peaks[-1] < 500),
        ("1 GB within 20% of the peak for 100 MB", peaks[-1] <= 1.2 * peaks[0]),
        ("3 GB within 20% of the peak for 1 GB", largest <= 1.2 * peaks[-1]),
    ):
        print(f"{goal}: {'met' if met else 'MISSED'}")


if __name__ == "__main__":
    mixed = Path(sys.argv[1], "mixed.txt")
    with tempfile.TemporaryDirectory() as folder:
        training_table(mixed, Path(folder))
        sharding_table(mixed, Path(folder, "None.bpe"), Path(folder))
