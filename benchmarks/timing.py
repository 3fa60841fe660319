"""The one timer. Contestants take turns in a random order, and a ratio is the median of the rounds' own ratios."""

import ctypes
import gc
import importlib.util
import operator
import os
import pickle
import random
import re
import time
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple

Calls = dict[str, Callable[..., Any]]
SLOW_SECONDS, BRIEF_SECONDS = 8, 0.3


def plain(output: Any) -> Any:
    """An output with lists in the place of arrays and tuples, so that it can be compared."""
    if hasattr(output, "tolist"):
        return output.tolist()
    if hasattr(output, "items"):
        return {key: plain(value) for key, value in output.items()}
    if isinstance(output, list | tuple) and output and not isinstance(output[0], int | str):
        return [plain(part) for part in output]
    return list(output) if isinstance(output, tuple) else output


@dataclass
class Race:
    """Our call against other libraries (`peers`), or against `baselines` where none has the feature."""

    ours: Callable[..., Any]
    inputs: Callable[[], list[Any]]  # those of one round, with each of which a contestant is called
    peers: Calls = field(default_factory=dict)
    baselines: Calls = field(default_factory=dict)
    # Given a contestant's name, makes the first argument of its call. This is done before each run, and is not timed.
    setup: Callable[[str], Any] | None = None
    apart: bool = False  # each run has a new process, so that caches are cold and the peak of memory is its own
    summary: Callable[[Any], Any] | None = plain  # what is compared of an output; it gives None for one that cannot be
    agree: Callable[[Any, Any], bool] = operator.eq  # takes our summary and another's
    optional: Collection[str] = ()  # the peers that are left out, rather than an error, if they refuse or disagree
    note: Callable[[dict[str, Any]], str] | None = None  # says what else the summaries show

    @property
    def calls(self) -> Calls:
        return {"ours": self.ours} | self.peers | self.baselines


class SelfTimed(NamedTuple):
    """What a call returns if it has a clock of its own, as a C program does."""

    seconds: float
    output: Any


@dataclass
class Run:
    seconds: float  # for one call
    megabytes: float | None
    summaries: list[Any]


def fresh(item: Any) -> Any:
    """A copy of the strings, since a `str` keeps the UTF-8 that an earlier contestant asked it for."""
    if isinstance(item, str):
        return item.encode(errors="surrogatepass").decode(errors="surrogatepass")
    if isinstance(item, dict):
        return {key: fresh(value) for key, value in item.items()}
    if isinstance(item, list) and item and not isinstance(item[0], int):
        return [fresh(part) for part in item]
    return item


def megabytes(kind: str) -> float:
    return int(re.findall(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def run_here(race: Race, name: str, items: list[Any], check: bool) -> Run:
    gc.freeze()  # no contestant pays for the collector's visits to the inputs, or to another's tables
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present size
    size_before = megabytes("VmRSS")
    call = partial(race.calls[name], race.setup(name)) if race.setup else race.calls[name]
    start = time.perf_counter()
    for item in items:
        output = call(item)
    seconds = (time.perf_counter() - start) / len(items)
    added = megabytes("VmHWM") - size_before if race.apart else None
    gc.unfreeze()
    if isinstance(output, SelfTimed):
        seconds, output = output
        added = None
    summaries = []
    if check and race.summary:
        summaries = [race.summary(found) for found in [*map(call, items[:-1]), output]]
    return Run(seconds, added, summaries)


def run_apart(race: Race, name: str, check: bool) -> Run:
    """Run in a fork. This process must never have used a peer, since its threads would be missing there."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            if name.isidentifier() and importlib.util.find_spec(name):
                importlib.import_module(name)  # ours is imported already, so nobody's import counts as memory
            items = race.inputs()
            ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed here could be used again, and not be counted
            with open(writing, "wb") as pipe:
                pickle.dump(run_here(race, name, items, check), pipe)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    if not answer:
        raise RuntimeError(f"the process of {name} failed")
    return pickle.loads(answer)


def play_round(race: Race, names: list[str], check: bool) -> dict[str, Run]:
    items = [] if race.apart else race.inputs()
    runs = {}
    # Memory that was just freed is quicker to touch, so nobody may always follow the same contestant.
    for name in random.sample(names, len(names)):
        try:
            runs[name] = run_apart(race, name, check) if race.apart else run_here(race, name, fresh(items), check)
        except Exception:
            if not (check and name in race.optional):
                raise
    return runs


def is_compared(run: Run) -> bool:
    return any(summary is not None for summary in run.summaries)


def left_out(race: Race, first: dict[str, Run]) -> dict[str, str]:
    """The optional peers whose times do not count, with the reason. Any other's wrong output is an error."""
    reasons = {name: "refuses" for name in race.calls if name not in first}
    for name, run in first.items():
        if is_compared(run) and not all(map(race.agree, first["ours"].summaries, run.summaries)):
            if name not in race.optional:
                raise AssertionError(f"the output of {name} does not agree with ours")
            reasons[name] = "differs"
    return reasons


def is_worth_repeating(run: Run, fastest_rival: float) -> bool:
    """A long run in a process of its own is not made again if it is very slow, or far behind another rival's."""
    return run.seconds < BRIEF_SECONDS or (run.seconds < SLOW_SECONDS and run.seconds < 2 * fastest_rival)


def figures(runs: list[Run], ours: list[Run]) -> dict[str, Any]:
    """A contestant's medians. One that ran once has that time paired with each of ours."""
    ratios = [their.seconds / our.seconds for their, our in zip(cycle(runs), ours)]
    lower, _, upper = quantiles(ratios, method="inclusive") if len(ratios) > 1 else ratios * 3
    return {
        "seconds": float(f"{median(run.seconds for run in runs):.4g}"),
        "megabytes": None if runs[0].megabytes is None else round(median(run.megabytes for run in runs)),
        "ratio": float(f"{median(ratios):.4g}"),
        "spread": [float(f"{lower:.3g}"), float(f"{upper:.3g}")],
        "rounds": len(runs),
        "compared": is_compared(runs[0]),
    }


def measure(race: Race, rounds: int) -> dict[str, Any]:
    """Hold the race. The outputs of its first round are checked before any other is played."""
    first = play_round(race, list(race.calls), check=True)
    reasons = left_out(race, first)
    runs = {name: [first[name]] for name in race.calls if name not in reasons}
    rivals = [name for name in runs if name != "ours"]
    fastest = min(first[name].seconds for name in rivals)
    staying = ["ours", *(name for name in rivals if not race.apart or is_worth_repeating(first[name], fastest))]
    for _ in range(rounds - 1):
        for name, run in play_round(race, staying, check=False).items():
            runs[name].append(run)
    times = {name: figures(found, runs["ours"]) for name, found in runs.items()}
    closest = min(rivals, key=lambda name: times[name]["ratio"])
    result = {"against": closest, "is_peer": closest in race.peers, "ratio": times[closest]["ratio"], "times": times}
    if reasons:
        result["left_out"] = reasons
    if race.note:
        result["note"] = race.note({name: first[name].summaries[0] for name in runs})
    return result
