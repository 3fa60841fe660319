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
# These run first, and are the table of the README and of the front page.
HEADLINES = (
    "train-mixed",
    "batch-mixed-gpt2",
    "batch-mixed-qwen",
    "batch-mixed-gemma",
    "batch-large-gpt2",
    "decode_text-10M",
    "shard-large",
    "call-60-gpt2",
)
LABELS = {
    "gpt2": "GPT-2",
    "qwen": "Qwen",
    "deepseek": "DeepSeek V4",
    "tekken": "Tekken",
    "mistral": "Mistral 7B",
    "gemma": "Gemma 4",
    "small": "a vocabulary of 1,000",
    "mixed": "the text",
    "large": "the large text",
    "english": "its English",
    "code": "its code",
    "multilingual": "its other languages",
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
    return values if isinstance(values, list) else [values]


def row(
    title: str,
    covers: str = "",
    *,
    small: Any = [],  # noqa: B006
    large: Any = [],  # noqa: B006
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
