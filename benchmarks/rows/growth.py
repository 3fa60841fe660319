"""Ten times the input should take at most twelve times as long. Each baseline is the same call on a tenth."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from inputs import END, MB, WORST_CASES, documents, one_text, scratch, text_file, tokenizer, worst_case
from timing import Race

from bpe_nbdev import CharTokenizer, Corpus, OpTokenizer, Tokenizer, tokenize, train_bpe, write_shards
from rows import row
from rows.lexical import EQUATION

RUNS = {"spaces": " ", "indented lines": "\n ", "nines": "9"}
growth_row = partial(row, required=1 / 12, rounds=3)


def tenfold(whole: Any, call: Callable[[Any, Any], Any], make: Callable[[], Any] = lambda: None) -> Race:
    """`call` takes what `make` gives, and the input."""
    tenth = whole[: len(whole) // 10]
    return Race(
        lambda made, _: call(made, whole),
        lambda: [None],
        baselines={"a tenth": lambda made, _: call(made, tenth)},
        setup=lambda _: make(),
        apart=True,
        summary=None,
    )


def train_unsplit(_: None, text: str) -> Any:
    warnings.filterwarnings("ignore", ".*no pair was left")  # as happens in the worst cases
    return train_bpe(text, 8192)


@growth_row("Train on {}", large="mixed")
def grow_training(source: str) -> Race:
    return tenfold(documents(text_file(source)), lambda _, texts: Tokenizer.train(texts, 32_768, split="gpt2"))


@growth_row("Train unsplit on {} bytes", large=10 * MB)
def grow_unsplit_training(size: int) -> Race:
    return tenfold(one_text(size), train_unsplit)


@growth_row("Train unsplit on {} bytes of {}", large=10 * MB, each=list(WORST_CASES))
def grow_worst_training(size: int, name: str) -> Race:
    return tenfold(worst_case(name, size), train_unsplit)


@growth_row("Encode {} as one text, {}", large="mixed", each=["gpt2", "unsplit"])
def grow_encoding(source: str, model: str) -> Race:
    return tenfold(one_text(source), Tokenizer.encode_array, partial(tokenizer, model))


@growth_row("Encode {} bytes of {}", large=10 * MB, each=list(WORST_CASES), one_core=True)
def grow_worst(size: int, name: str) -> Race:
    return tenfold(worst_case(name, size), Tokenizer.encode_array, partial(tokenizer, "gpt2"))


@growth_row("Encode {} {} and a letter", large=10 * MB, each=list(RUNS), one_core=True)
def grow_run(count: int, name: str) -> Race:
    run = RUNS[name] * count
    return tenfold(run, lambda tok, text: tok.encode_array(text + "x"), partial(tokenizer, "gpt2"))


@growth_row("Encode {} times `a`, with a vocabulary of long runs", large=10 * MB, one_core=True)
def grow_long_tokens(count: int) -> Race:
    with warnings.catch_warnings(action="ignore"):  # that it runs out of pairs
        tok = Tokenizer.train([unit * 2**power for unit in ("a", "ab") for power in range(4, 17)], 290, split="none")
    return tenfold("a" * count + "x", Tokenizer.encode_array, lambda: tok)


@growth_row("Decode {}", large="mixed")
def grow_decoding(source: str) -> Race:
    ids = tokenizer("gpt2").encode_array(one_text(source))
    return tenfold(ids, Tokenizer.decode, partial(tokenizer, "gpt2"))


@growth_row("Write {} to shards", large="large", rounds=1)
def grow_shards(source: str) -> Race:
    whole = text_file(source)
    with whole.open("rb") as file:
        tenth = scratch() / "tenth.txt"
        tenth.write_bytes(file.read(whole.stat().st_size // 10).decode(errors="ignore").encode())

    def sharding(path: Any) -> Callable[[Tokenizer, None], Any]:
        return lambda tok, _: write_shards(tok, Corpus(path, separator=END), scratch(), progress=False)

    return Race(
        sharding(whole),
        lambda: [None],
        baselines={"a tenth": sharding(tenth)},
        setup=lambda _: tokenizer("gpt2"),
        apart=True,
        summary=None,
    )


def operator_call(mode: str, **options: Any) -> Callable[[str], Any]:
    return partial(OpTokenizer.build([EQUATION, RECORD]).encode, mode=mode, **options)


RECORD = "[DEF_START]a⊕b={a*-b}[DEF_END][EQ_START]3⊕-2=6[EQ_END]"
LEXICAL = {
    "words": ("The well-known fox ran 12 miles. ", lambda: tokenize),
    "Hindi words": ("लोमड़ी बारह मील दौड़ी, और फिर सोती रही। ", lambda: tokenize),
    "one long word": ("é", lambda: tokenize),
    "French, one by one": ("L’élève goûte une crème brûlée. ", lambda: CharTokenizer.build(["élève"]).encode),
    "equations": (EQUATION, partial(operator_call, "text", strict=True)),
    "definitions": (EQUATION, partial(operator_call, "definition")),
    "records": (RECORD, partial(operator_call, "withdef_text")),
    "one run of operators": ("∃⊬-", partial(operator_call, "text")),
}


@growth_row("Tokenize {} characters of {}", large=MB, each=list(LEXICAL))
def grow_lexical(size: int, name: str) -> Race:
    unit, make = LEXICAL[name]
    call = make()
    call(unit)  # compiles its patterns
    return tenfold(unit * (size // len(unit) // 10 * 10), lambda _, text: call(text))
