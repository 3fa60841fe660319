"""Growth on long runs: `encode_array(unit * n + "x", threads=1)`, best of three, for n of one and ten million.

Ten times the input should take at most twelve times as long, and a run of `a` should go at 20 MB/s or more.
The machine's speed can change between the two, so the pair is measured nine times, and the medians are given.
"""

import warnings
from statistics import median
from timeit import repeat

from bpe_nbdev import Tokenizer


def milliseconds(tok: Tokenizer, text: str) -> float:
    assert tok.decode(tok.encode_array(text)) == text
    return 1000 * min(repeat(lambda: tok.encode_array(text, threads=1), number=1, repeat=3))


def main() -> None:
    gpt2 = Tokenizer.from_pretrained("openai-community/gpt2")
    with warnings.catch_warnings(action="ignore"):  # that it runs out of pairs
        runs = Tokenizer.train([unit * 2**power for unit in ("a", "ab") for power in range(4, 17)], 290, split="none")
    cases = [("GPT-2", gpt2, " "), ("GPT-2", gpt2, "\n "), ("GPT-2", gpt2, "9"), ("trained on runs", runs, "a")]
    print("| Vocabulary | Unit | Time, ms | As a multiple (spread) | MB/s at ten million |\n|---|---|--:|--:|--:|")
    for name, tok, unit in cases:
        pairs = [[milliseconds(tok, unit * count + "x") for count in (10**6, 10**7)] for _ in range(9)]
        short, long = map(median, zip(*pairs, strict=True))
        least, *_, most = sorted(after / before for before, after in pairs)
        speed = 10_000 * len(unit) / long
        growth = f"{long / short:.1f} ({least:.1f}–{most:.1f})" + ", **missed**" * (long > 12 * short)
        pace = f"{speed:.0f}" + ", **missed**" * (speed < 20)
        print(f"| {name} | `{unit!r}` | {short:.1f} to {long:.0f} | {growth} | {pace} |")


if __name__ == "__main__":
    main()
