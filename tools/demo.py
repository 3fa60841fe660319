"""The main job from end to end: train, encode, export to C, compile and cross-check.

Usage: demo.py [CORPUS...]    By default the corpus is the source of Python's own standard library.
"""

import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from bpe_nbdev import Corpus, Tokenizer, crosscheck
from bpe_nbdev.support.display import printable, quoted

VOCAB_SIZE = 8192
MOST_BYTES = 200_000_000  # the demo holds its text in memory, so a larger corpus is sampled
CHECKED_BYTES = 1_000_000  # the plain Python encoder, which judges the others, is slow
OUTPUT = Path("build/demo")
Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def main(paths: list[str]) -> bool:
    corpus = Corpus(paths or sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")))
    if (corpus.size or 0) > MOST_BYTES:
        corpus = Corpus(paths, sample_bytes=MOST_BYTES)
    texts = [str(text).encode() for text in corpus]
    size = sum(map(len, texts))
    source = printable(", ".join(paths)) or "Python's standard library"
    print(f"Corpus    {size / 1e6:.1f} MB in {len(texts):,} documents, from {source}")

    tok, seconds = timed(lambda: Tokenizer.train(texts, VOCAB_SIZE, special_tokens=["<|endoftext|>"]))
    print(f"Trained   {tok.vocab_size:,} ids in {seconds:.2f} s")
    batch, seconds = timed(lambda: tok.encode_batch(texts))
    print(
        f"Encoded   {len(batch.ids):,} tokens, {size / len(batch.ids):.2f} bytes each,",
        f"at {size / 1e6 / seconds:.0f} MB/s",
    )
    print("          " + " ".join(quoted(tok.token_bytes(token_id)) for token_id in batch.ids[:12]), "...")

    tok.export(OUTPUT, "c", overwrite=True)
    print(f"Exported  {', '.join(sorted(path.name for path in OUTPUT.iterdir()))} to {OUTPUT}")
    spread_out = texts[:: -(-len(texts) // 1000)]
    report = crosscheck(tok, [text[: CHECKED_BYTES // len(spread_out)] for text in spread_out], exported={"c": OUTPUT})
    print("Compiled  that, and compared it with the plain Python encoder and with the library:")
    print("          " + str(report).replace("\n", "\n          "))
    return report.ok


if __name__ == "__main__":
    try:
        sys.exit(0 if main(sys.argv[1:]) else 1)
    except (ValueError, OSError, RuntimeError, ImportError) as error:
        sys.exit(f"error: {printable(str(error))}")
