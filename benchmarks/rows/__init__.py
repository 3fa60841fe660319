"""What is measured. Each module here is a group of rows, and imports peers only inside its functions."""

import importlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from timing import Race

# In the order in which they run.
GROUPS = (
    "training",
    "encoding",
    "everyday",
    "shards",
    "drop_in",
    "serving",
    "preparing",
    "vocabularies",
    "commands",
    "analysis",
    "lexical",
    "growth",
    "serial",
)
_FIXED = "it only stores its arguments, or wraps an object, at the same cost for any input"
_PROTOCOL = "a protocol, with no code of its own"
_UNDOING = "it puts back a few attributes, once"
# The public calls that have no speed worth timing. tests/test_benchmarks.py asks for a row for every other.
WITHOUT_ROWS = {
    **dict.fromkeys(["Split", "VocabConfig", "OpConfig", "TokenizerBundle", "BasicTokenizer"], _FIXED),
    **dict.fromkeys(["as_tokenizer", "end_of_text_id", "SimpleVocab.as_protocol", "OpTokenizer.in_mode"], _FIXED),
    **dict.fromkeys(["TextTokenizer", "TextTokenizer.encode", "TextTokenizer.decode"], _PROTOCOL),
    **dict.fromkeys(["unpatch_transformers", "unpatch_tiktoken"], _UNDOING),
    "why_not_sped_up": "it is asked once, and looks at a few of the tokenizer's settings",
    "reference": "the plain algorithms, written to be read; they are the baseline of other rows",
    "plot_comparison": "it hands a few numbers, which `compare` has measured, to Matplotlib",
}
# How an input is named in a title. The report fills in the sizes of the texts.
LABELS = {
    "gpt2": "GPT-2",
    "qwen": "Qwen",
    "deepseek": "DeepSeek V4",
    "tekken": "Tekken",
    "mistral": "Mistral 7B",
    "gemma": "Gemma 4",
    "small": "a vocabulary of 1,000",
    "mixed": "{mixed} MB of text",
    "large": "{large} MB of text",
    "start": "100 MB of the large text",
    "english": "{english} MB of English",
    "code": "{code} MB of code",
    "multilingual": "{multilingual} MB in other languages",
    "letter": "one letter",
    "random": "random letters",
}


@dataclass(frozen=True)
class Row:
    name: str
    group: str
    title: str
    race: Callable[[], Race]
    covers: tuple[str, ...]
    is_large: bool
    required: float | None
    aim: float | None
    bar_against: str | None
    rounds: int
    one_core: bool
    environment: str


_declared: list[Row] = []


def _in_name(value: Any) -> str:
    for unit, suffix in (10**6, "M"), (1000, "k"):
        if isinstance(value, int) and value % unit == 0:
            return f"{value // unit}{suffix}"
    return re.sub(r"\W+", "_", str(value))


def _in_title(value: Any) -> str:
    if not isinstance(value, int):
        return LABELS.get(value, value)
    return f"{value // 10**6} million" if value % 10**6 == 0 else f"{value:,}"


def _listed(values: Any) -> list[Any]:
    if values is None:
        return []
    return values if isinstance(values, list) else [values]


def row(
    title: str,
    covers: str = "",
    *,
    small: Any = None,
    large: Any = None,
    each: Sequence[Any] = (),
    required: float | None = 1,
    aim: float | None = None,
    bar_against: str | None = None,
    rounds: int = 5,
    one_core: bool = False,
    environment: str = "bench",
) -> Callable[[Callable[..., Race]], Callable[..., Race]]:
    """Declare rows: one for each `small` and `large` input, and for `each` of some second argument, such as a model.

    The function takes those arguments, and they fill the `{}` of `title`. `covers` names the public calls that it
    times, with spaces between. `required` is the least ratio to the closest rival, or to the one named by
    `bar_against`; it is None where the baseline does less work and only gives a sense of scale.
    """

    def declare(function: Callable[..., Race]) -> Callable[..., Race]:
        for value in _listed(small) + _listed(large):
            for arguments in [(value, second) for second in each] or [(value,)]:
                name = "-".join([function.__name__, *map(_in_name, arguments)])
                filled = title.format(*map(_in_title, arguments))
                filled = filled.replace(" million bytes", " MB").replace(",000 bytes", " kB")
                _declared.append(
                    Row(
                        name=f"{name}-one_core" if one_core else name,
                        group=function.__module__.removeprefix("rows."),
                        title=f"{filled}, one core" if one_core else filled,
                        race=partial(function, *arguments),
                        covers=tuple(covers.split()),
                        is_large=value in _listed(large),
                        required=required,
                        aim=aim,
                        bar_against=bar_against,
                        rounds=rounds,
                        one_core=one_core,
                        environment=environment,
                    )
                )
        return function

    return declare


def all_rows() -> list[Row]:
    for group in GROUPS:
        importlib.import_module(f"rows.{group}")
    return sorted(_declared, key=lambda found: GROUPS.index(found.group))
