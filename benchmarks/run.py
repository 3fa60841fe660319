"""Measure speed as a ratio to peers. Run it through `make bench`, with nothing else running.

rows/ says what is measured, and timing.py how. A row is chosen by its group, its name or the start of its name up to a
hyphen; "headlines" chooses those of the README. Tune on the default text, and keep the held-out one for reporting.
"""

import argparse
import compileall
import importlib
import json
import os
import pkgutil
import platform
import re
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import distributions
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import inputs
import report
from report import HEADLINES
from rows import Row, all_rows
from timing import measure

import bpe_nbdev

HERE = Path(__file__).resolve().parent
INTEROP_PEERS = ["transformers", "tokenizers", "trl", "datatrove", "semchunk", "semantic-text-splitter", "chonkie"]
EVERYDAY_MEAN = 2  # what is required of the geometric mean of that group


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="by default all")
    parser.add_argument("--list", action="store_true", help="name the rows, and run none")
    parser.add_argument("--rounds", type=int, help="by default, as each row says")
    parser.add_argument("--cores", type=int, default=2, help="how many the contestants may use")
    parser.add_argument("--held-out", action="store_true", help="use the text that nobody tunes on")
    parser.add_argument("--quick", action="store_true", help="only see that rows work: one round, on 2 MB at most")
    parser.add_argument("--save", action="store_true", help="on the held-out text, start results.json afresh")
    parser.add_argument("--resume", action="store_true", help="on the held-out text, add the rows that it lacks")
    parser.add_argument("--worker", type=int, help=argparse.SUPPRESS)  # the pipe that takes its results
    options = parser.parse_args()
    options.saving = options.save or options.resume
    if options.saving and options.quick:
        parser.error("the figures of --quick mean nothing, so they cannot be saved")
    inputs.settings.held_out = options.held_out or options.saving
    inputs.settings.quick = options.quick
    return options


def is_chosen(row: Row, word: str) -> bool:
    if word == "headlines":
        return row.name in HEADLINES
    return word in (row.group, row.name) or row.name.startswith(word + "-")


def chosen_rows(words: list[str]) -> list[Row]:
    rows = all_rows()
    unknown = [word for word in words if not any(is_chosen(row, word) for row in rows)]
    if unknown:
        sys.exit(f"no row or group is named {' or '.join(unknown)}: see --list")
    rows = [row for row in rows if not words or any(is_chosen(row, word) for word in words)]
    return sorted(rows, key=lambda row: row.name not in HEADLINES and row.group != "everyday")


def run_row(row: Row, options: argparse.Namespace, cores: list[int]) -> dict[str, Any]:
    os.sched_setaffinity(0, cores[: 1 if row.one_core else options.cores])
    with tempfile.TemporaryDirectory() as inputs.settings.scratch:
        figures = measure(row.race(), options.rounds or (1 if options.quick else row.rounds))
    return {"name": row.name, "group": row.group, "title": row.title} | figures


def import_library() -> None:
    """Import what the library would put off until a call needs it. Imports are timed by the rows for start-up."""
    for module in pkgutil.walk_packages(bpe_nbdev.__path__, "bpe_nbdev."):
        if module.name != "bpe_nbdev.__main__":
            with suppress(ImportError):  # it needs an extra
                importlib.import_module(module.name)


def work(options: argparse.Namespace) -> None:
    """Run some rows of one group here, and send a line for each: its results, or why it has none."""
    rows, cores = {row.name: row for row in all_rows()}, sorted(os.sched_getaffinity(0))
    import_library()
    with open(options.worker, "w", buffering=1) as pipe:
        for name in options.rows:
            try:
                result = run_row(rows[name], options, cores)
            except inputs.Unavailable as reason:
                result = {"skipped": str(reason)}
            except Exception:
                result = {"failed": traceback.format_exc()}
            print(json.dumps(result), file=pipe)


def python_of(environment: str) -> Path:
    """Some peers need an older `tokenizers` than the fastest, so there are two environments."""
    return inputs.ROOT / ".venvs" / environment / "bin" / "python"


def results_from_worker(rows: list[Row], options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    flags = [f"--cores={options.cores}", f"--rounds={options.rounds or 0}"]
    flags += [flag for flag, is_on in [("--quick", options.quick), ("--held-out", inputs.settings.held_out)] if is_on]
    environment = dict(os.environ)
    if rows[0].group == "serial":
        environment["LD_PRELOAD"] = str(inputs.CACHE / "serial.so")
        inputs.CACHE.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-shared", "-fPIC", HERE / "serial.c", "-o", environment["LD_PRELOAD"]], check=True)
    reading, writing = os.pipe()
    command = [python_of(rows[0].environment), __file__, f"--worker={writing}", *flags, *(row.name for row in rows)]
    with subprocess.Popen(command, pass_fds=[writing], env=environment, stdout=subprocess.DEVNULL):
        os.close(writing)
        with open(reading) as pipe:
            for _ in rows:
                yield json.loads(pipe.readline() or '{"failed": "its process ended early"}')


def shortfalls(row: Row, result: dict[str, Any]) -> list[str]:
    rival = result["times"][row.bar_against or result["against"]]
    found = []
    if row.required and rival["ratio"] < row.required:
        found.append("MISSED")
    if result["is_peer"] and report.needs_more_memory(result):
        found.append("MORE MEMORY")
    return found


def show(row: Row, result: dict[str, Any], elapsed: float) -> None:
    lower, upper = result["times"][result["against"]]["spread"]
    bars = [f"{word} {bar:.3g}×" for word, bar in [("required", row.required), ("aim", row.aim)] if bar]
    if row.bar_against:
        bars.append(f"against {row.bar_against}")
    verdict = ", ".join(bars + shortfalls(row, result))
    print(f"[{elapsed:3.0f} s] {row.name}: {result['ratio']:.3g}× {result['against']} ({lower} to {upper})  {verdict}")
    parts = []
    for name, figures in result["times"].items():
        memory = "" if figures["megabytes"] is None else f" {figures['megabytes']} MB"
        parts.append(f"{name} {report.duration(figures['seconds'])}{memory}")
    parts += [f"{name} {reason}" for name, reason in result.get("left_out", {}).items()]
    print(" " * 8 + "; ".join(parts + ([result["note"]] if "note" in result else [])))


def versions(environment: str, names: list[str]) -> dict[str, str]:
    folders = [str(path) for path in python_of(environment).parent.parent.glob("lib/*/site-packages")]
    installed = {found.name.replace("_", "-"): found.version for found in distributions(path=folders)}
    return {name: installed[name] for name in names if name in installed}


def setting(cores: int) -> dict[str, Any]:
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    peers = re.findall(r"(?m)^([\w-]+)==", (HERE / "requirements.txt").read_text())
    files = {name: inputs.whole_file(name, held_out=True) for name in ("mixed", "english", "code", "multilingual")}
    files["large"] = inputs.whole_file("large", held_out=False)
    return {
        "processor": processors[0] if processors else platform.machine(),
        "cores": min(cores, inputs.cores()),
        "python": f"{platform.python_version()} ({platform.python_compiler()})",
        "versions": {"bpe_nbdev": bpe_nbdev.__version__} | versions("bench", ["numpy", *peers]),
        "interop_versions": versions("interop", INTEROP_PEERS),
        "megabytes": {name: round(path.stat().st_size / 1e6) for name, path in files.items()},
    }


def starting_results(options: argparse.Namespace) -> dict[str, Any]:
    results = {"setting": setting(options.cores) if options.saving else None, "rows": []}
    if options.resume:
        saved = report.load()
        if saved["setting"] != results["setting"]:
            sys.exit("results.json is of another machine or of other versions: start afresh with --save")
        results["rows"] = saved["rows"]
    return results


def main(options: argparse.Namespace) -> int:
    rows = chosen_rows(options.rows)
    if options.list:
        print(*(f"{row.group:14}{row.name:40}{row.title}" for row in rows), sep="\n")
        return 0
    sys.stdout.reconfigure(line_buffering=True)
    compileall.compile_dir(bpe_nbdev.__path__[0], quiet=1)  # as pip has for the peers
    results, order = starting_results(options), [row.name for row in all_rows()]
    rows = [row for row in rows if row.name not in {result["name"] for result in results["rows"]}]
    start, short, failed = time.monotonic(), [], []
    for _, run in groupby(rows, lambda row: (row.group, row.environment)):
        together = list(run)
        for row, result in zip(together, results_from_worker(together, options), strict=True):
            if "skipped" in result:
                print(f"{row.name}: not measured, as {result['skipped']}")
            elif "failed" in result:
                print(f"{row.name}: FAILED\n{result['failed']}")
                failed.append(row.name)
            else:
                show(row, result, time.monotonic() - start)
                short += [f"{row.name} {word}" for word in shortfalls(row, result)]
                results["rows"] = sorted([*results["rows"], result], key=lambda found: order.index(found["name"]))
                if options.saving:
                    report.save(results)
    everyday = [result["ratio"] for result in results["rows"] if result["group"] == "everyday"]
    if everyday:
        mean = geometric_mean(everyday)
        verdict = ", MISSED" if mean < EVERYDAY_MEAN else ""
        print(f"The geometric mean of {len(everyday)} everyday rows is {mean:.2f}×: required {EVERYDAY_MEAN}×{verdict}")
    print(f"Short of their bars: {', '.join(short) or 'none'}. Failed: {', '.join(failed) or 'none'}.")
    return 1 if failed else 0


if __name__ == "__main__":
    given = parse_options()
    sys.exit(work(given) if given.worker else main(given))
