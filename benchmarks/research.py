"""Extending, pruning and superwords at full size. Run: python benchmarks/research.py TEXT_FOLDER

Every tenth document of the benchmark text is held out. GPT-2 comes from the Hugging Face Hub (the `hub` extra).
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

from bpe_nbdev import Corpus, Tokenizer, compare, crosscheck

NEW_IDS, SUPERWORD_SIZE, REPEATS = 4000, 32768, 7


def training_and_held_out(path: Path) -> tuple[list[bytes], list[bytes]]:
    documents = [text.encode() for text in Corpus(path, separator="<|endoftext|>")]
    return [text for number, text in enumerate(documents) if number % 10], documents[::10]


def report(tokenizers: dict[str, Tokenizer], corpora: dict[str, list[bytes]]) -> None:
    """Print each tokenizer's tokens on each corpus, against the first tokenizer's."""
    results = compare(tokenizers, corpora)
    baseline = next(iter(results.values()))
    for row in results.rows():
        change = row["tokens"] / baseline[row["corpus"]].tokens - 1
        print(
            f"  {row['tokenizer']:24}{row['corpus']:14}{row['tokens']:10,} tokens {change:+8.2%}"
            f"{row['bytes_per_token']:7.2f} bytes/token, {row['unreachable_tokens']} unreachable"
        )


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def extending_time(gpt2: Tokenizer, name: str, training: list[bytes]) -> None:
    jobs = [
        lambda: gpt2.extend(training, gpt2.vocab_size + NEW_IDS),
        lambda: Tokenizer.train(training, 256 + NEW_IDS, split="gpt2"),
    ]
    rounds = [[seconds(job) for job in jobs] for _ in range(REPEATS)]  # in turns, so that a busy moment hits both
    extending, afresh = map(min, zip(*rounds, strict=True))
    print(f"  {name:14}extend {extending:.3f} s, train {afresh:.3f} s: {extending / afresh:.2f}x")


def main(folder: Path) -> None:
    english, held_english = training_and_held_out(folder / "english.txt")
    foreign, held_foreign = training_and_held_out(folder / "multilingual.txt")
    code, held_code = training_and_held_out(folder / "code.txt")
    gpt2 = Tokenizer.from_pretrained("openai-community/gpt2")

    print(f"GPT-2 extended by {NEW_IDS:,} ids (target: -40% or better on multilingual, and no more on English)")
    extended = gpt2.extend(foreign, gpt2.vocab_size + NEW_IDS)
    report({"GPT-2": gpt2, "extended": extended}, {"multilingual": held_foreign, "English": held_english})

    print(f"Extending GPT-2 against training {NEW_IDS:,} merges afresh (target: at most 2x)")
    extending_time(gpt2, "multilingual", foreign)
    extending_time(gpt2, "English", english)

    print("GPT-2 cut to 16,384 ids for code")
    pruned, truncated = gpt2.prune(code, 16384)[0], gpt2.truncate(16384)[0]
    report({"GPT-2": gpt2, "pruned": pruned, "truncated": truncated}, {"code": held_code})

    print(f"Superwords at {SUPERWORD_SIZE:,} ids (target: -18% or better)")
    superwords = {
        f"superwords after {after:,}": Tokenizer.train(english, SUPERWORD_SIZE, superword_after=after)
        for after in (SUPERWORD_SIZE // 2, SUPERWORD_SIZE * 3 // 4, SUPERWORD_SIZE * 9 // 10)
    }
    report({"plain": Tokenizer.train(english, SUPERWORD_SIZE)} | superwords, {"English": held_english})
    if not (check := crosscheck(next(iter(superwords.values())), held_english[:40])):
        raise SystemExit(check)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder of the benchmark text")
    main(parser.parse_args().folder)
