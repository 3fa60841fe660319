"""The benchmark follows the interface, its timer is fair, and the README says what it measured. Nothing is timed."""

import inspect
import re
import sys
from collections import Counter

import pytest
from conftest import ROOT

import bpe_nbdev
from bpe_nbdev.cli import app

sys.path.insert(0, str(ROOT / "benchmarks"))
import report  # noqa: E402
from rows import WITHOUT_ROWS, all_rows  # noqa: E402
from timing import Race, SelfTimed, measure  # noqa: E402

ROWS = all_rows()
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the timer reads /proc")


def public_calls():
    """Each public name, each public method of those that are classes, and each command."""
    calls = {f"command:{name}" for name in app.commands}
    for name in bpe_nbdev.__all__:
        calls.add(name)
        found = getattr(bpe_nbdev, name)
        if inspect.isclass(found):
            ours = {key for base in found.__mro__ if base.__module__.startswith("bpe_nbdev") for key in vars(base)}
            calls |= {f"{name}.{key}" for key in ours if key[0] != "_" and callable(getattr(found, key))}
    return calls


def test_every_public_call_has_a_small_row_and_a_large_one_or_a_reason():
    small = {call for row in ROWS if not row.is_large for call in row.covers}
    large = {call for row in ROWS if row.is_large for call in row.covers}
    assert sorted(public_calls() - (small & large) - set(WITHOUT_ROWS)) == []


def test_rows_and_reasons_name_only_calls_that_exist_and_no_call_has_both():
    covered = {call for row in ROWS for call in row.covers}
    assert sorted((covered | set(WITHOUT_ROWS)) - public_calls()) == []
    assert sorted(covered & set(WITHOUT_ROWS)) == []


def test_names_are_unique_and_the_report_finds_its_rows():
    names = Counter(row.name for row in ROWS)
    assert [name for name, count in names.items() if count > 1] == []
    assert [name for name in report.HEADLINES if name not in names] == []
    for pattern in report.TOPICS.values():
        assert any(re.match(pattern, f"{row.group}/{row.name}") for row in ROWS), pattern


def test_the_results_are_of_todays_rows_and_the_readme_shows_them():
    results = report.load()
    assert sorted({row["name"] for row in results["rows"]} - {row.name for row in ROWS}) == []
    (shown,) = report.IN_README.findall(report.README.read_text("utf-8"))
    assert shown == report.headlines(results) + "\n"


def taking(seconds, output="same"):
    return lambda _: SelfTimed(seconds, output)


def race_against(**options):
    return Race(taking(1e-3), lambda: [None], **options)


@linux_only
def test_the_ratio_is_to_the_fastest_peer_whose_output_agrees():
    def refuse(_):
        raise NotImplementedError

    peers = {"slow": taking(8e-3), "near": taking(2e-3), "wrong": taking(1e-4, "other"), "unable": refuse}
    result = measure(race_against(peers=peers, optional=["wrong", "unable"]), 3)
    assert (result["against"], result["ratio"], result["times"]["slow"]["ratio"]) == ("near", 2, 8)
    assert result["left_out"] == {"wrong": "differs", "unable": "refuses"}


@linux_only
def test_a_different_output_is_an_error_on_any_input():
    race = Race(str.lower, lambda: ["a", "B", "c"], peers={"careless": str})
    with pytest.raises(AssertionError, match="careless"):
        measure(race, 1)


def result_row(name, group, ratio):
    figures = {"seconds": 1.0, "megabytes": None, "ratio": ratio, "spread": [ratio, ratio], "compared": True}
    row = {"name": name, "group": group, "title": name, "against": "peer", "is_peer": True, "ratio": ratio}
    return row | {"times": {"ours": figures, "peer": figures}}


def test_the_summary_follows_the_results():
    rows = [
        result_row("train-mixed", "training", 0.5),
        result_row("batch-mixed-gpt2", "encoding", 2),
        result_row("encode-60-gpt2", "everyday", 0.9),
        result_row("decode-60-gpt2", "everyday", 3),
    ]
    summary = report.summary({"setting": {"cores": 2, "megabytes": {}}, "rows": rows})
    assert "ahead in 2 and behind in 2" in summary
    assert "**Ahead in every row:** encoding large texts (2.0×)." in summary
    assert "**Ahead in some rows:** a server's short calls (1 of 2; 0.90× to 3.0×)." in summary
    assert "**Behind in every row:** training on a large text (0.50×)." in summary
