"""Word splitting against a plain loop, and how time grows with the input. Run: python benchmarks/lexical.py"""

import time
from collections.abc import Callable
from functools import partial

from bpe_nbdev import CharTokenizer, OpTokenizer, tokenize
from bpe_nbdev.lexical.words import tokenize_plainly

SIZE, GROWTH, REPEATS = 500_000, 4, 3
PROSE = {
    "English": "The well-known fox ran 12 miles, and then it slept until the morning. ",
    "French": "L’élève déjà âgé goûte une crème brûlée, près de la fenêtre. ",
    "Russian": "Рыжая лиса пробежала 12 миль, а потом спала до утра. ",
    "Hindi": "लोमड़ी बारह मील दौड़ी, और फिर सुबह तक सोती रही। ",
    "Chinese": "一只橘猫在窗台上睡觉，直到第2天早上。",
    "chat with emoji": "see you at 8 😀 bring the café's map 🗺️ ok? ",
}


def repeated(unit: str, length: int) -> str:
    return unit * (length // len(unit))


def best_times(*jobs: Callable[[], object]) -> list[float]:
    """Each job's least processor time. They take turns, so that a busy moment does not fall on one alone."""
    best = [float("inf")] * len(jobs)
    for _ in range(REPEATS):
        for index, job in enumerate(jobs):
            start = time.process_time()
            job()
            best[index] = min(best[index], time.process_time() - start)
    return best


def word_speed() -> None:
    print("Word splitting against the per-character loop (target: at least 2x)")
    for name, unit in PROSE.items():
        text = repeated(unit, SIZE)
        if tokenize(text) != tokenize_plainly(text):
            raise SystemExit(f"the two splitters disagree on {name}")
        fast, plain = best_times(partial(tokenize, text), partial(tokenize_plainly, text))
        print(f"  {name:<34}{plain / fast:6.1f}x {len(text) / fast / 1e6:8.1f} M characters/s")


def growth() -> None:
    equation, record = "12⊕∃⊬-7*(3+4)=19;", "[DEF_START]a⊕b={a*-b}[DEF_END][EQ_START]3⊕-2=6[EQ_END]"
    op = OpTokenizer.build([equation, record])
    cases: list[tuple[str, Callable[[str], object], str, str]] = [
        ("words, English", tokenize, PROSE["English"], ""),
        ("words, Hindi", tokenize, PROSE["Hindi"], ""),
        ("words, one long word", tokenize, "é", ""),
        ("characters", CharTokenizer.build(PROSE.values()).encode, PROSE["French"], ""),
        ("operators, text", op.encode, equation, ""),
        ("operators, text, strict", partial(op.encode, strict=True), equation, ""),
        ("operators, definition", partial(op.encode, mode="definition"), equation, ""),
        ("operators, withdef_text", partial(op.encode, mode="withdef_text"), record, ""),
        ("one operator run", op.encode, "⊕*-", ""),
        ("one operator run, then a digit", op.encode, "∃⊬-", "7"),
    ]
    print(f"Time per character on {GROWTH} times the input (linear: 1x; quadratic: {GROWTH}x)")
    for name, encode, unit, ending in cases:
        text = repeated(unit, SIZE)
        short, long = best_times(partial(encode, text + ending), partial(encode, text * GROWTH + ending))
        print(f"  {name:<34}{long / short / GROWTH:6.2f}x {len(text) * GROWTH / long / 1e6:8.1f} M characters/s")


def main() -> None:
    word_speed()
    growth()


if __name__ == "__main__":
    main()
