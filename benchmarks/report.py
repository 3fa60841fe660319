"""results.json as text, for the README, the front page and the benchmarks page. None of them has a figure of its own.

Only the standard library is imported here. The project's own bars are in rows/, and in no result.
"""

import json
import re
from math import log10
from pathlib import Path
from statistics import geometric_mean
from typing import Any

RESULTS = Path(__file__).resolve().with_name("results.json")
README = RESULTS.parent.parent / "README.md"
IN_README = re.compile(r"(?s)(?<=<!-- from benchmarks/results.json -->\n).*?(?=<!-- end -->)")
NOT_MEASURED = "Nothing has been measured for this version yet."
Results = Row = dict[str, Any]

# The rows that run first, and stand in the README and on the front page.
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
# What the summary speaks of, each with a pattern for "group/name" of its rows.
TOPICS = {
    "training on a large text": r"training/train-mixed",
    "encoding large texts": r"encoding/batch-",
    "a server's short calls": r"everyday/",
    "writing large texts to shards": r"shards/shard(_records)?-(mixed|large)",
    "calls under transformers and tiktoken": r"drop_in/(?!patched_load)",
    "conversations, spans, chunks and packing": r"preparing/(\w+_chats?|span\w+|chunks|pack)-",
    "loading a `tokenizer.json`": r"encoding/load_json|commands/start_and_load",
    "commands, with their start-up": r"commands/cli_",
}
WELL_KNOWN = ("tiktoken", "transformers")


def load() -> Results:
    return json.loads(RESULTS.read_text("utf-8"))


def save(results: Results) -> None:
    """Write the results, a row to a line, and bring the README's table up to date."""
    rows = ",\n".join(json.dumps(row, ensure_ascii=False) for row in results["rows"])
    partial = RESULTS.with_suffix(".partial")  # so that Ctrl-C leaves a whole file
    partial.write_text(f'{{"setting": {json.dumps(results["setting"])},\n"rows": [\n{rows}\n]}}\n', "utf-8")
    partial.replace(RESULTS)
    README.write_text(IN_README.sub(lambda _: headlines(results) + "\n", README.read_text("utf-8")), "utf-8")


def rounded(value: float, digits: int) -> str:
    """So many significant digits, with no exponent."""
    decimals = digits - 1 - int(log10(value) // 1)
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def duration(seconds: float) -> str:
    for unit, name in (1, "s"), (1e-3, "ms"), (1e-6, "µs"):
        if seconds >= unit:
            return f"{rounded(seconds / unit, 3)} {name}"
    return f"{seconds * 1e9:.0f} ns"


def multiple(ratio: float) -> str:
    return f"{rounded(ratio, 2)}×"


def title(results: Results, row: Row) -> str:
    return row["title"].format(**results["setting"]["megabytes"])


def rival(row: Row) -> dict[str, Any]:
    return row["times"][row["against"]]


def needs_more_memory(row: Row) -> bool:
    ours, theirs = row["times"]["ours"]["megabytes"], rival(row)["megabytes"]
    return None not in (ours, theirs) and ours > theirs


def markdown_table(lines: list[dict[str, str]], right_aligned: tuple[str, ...]) -> str:
    """A table without the columns that are empty."""
    headings = [heading for heading in lines[0] if any(line[heading] for line in lines)]
    rule = ["--:" if heading in right_aligned else "---" for heading in headings]
    cells = [headings, rule, *([line[heading] for heading in headings] for line in lines)]
    text = "\n".join("| " + " | ".join(line) + " |" for line in cells)
    return re.sub(r"(?<=\d) (?=(?:[nµm]?s|[kM]B)\b)", "\N{NO-BREAK SPACE}", text)  # a unit stays with its number


def well_known(row: Row) -> str:
    found = [name for name in WELL_KNOWN if name in row["times"] and name != row["against"]]
    return ", ".join(f"{multiple(row['times'][name]['ratio'])} {name}" for name in found)


def machine(results: Results) -> str:
    return f"{results['setting']['cores']} cores of {results['setting']['processor']}"


def headline_rows(results: Results) -> list[Row]:
    return [row for name in HEADLINES for row in results["rows"] if row["name"] == name]


def headlines(results: Results) -> str:
    """The table of the README and of the front page."""
    lines = [
        {
            "Work": title(results, row),
            "Speed": multiple(row["ratio"]),
            "Against": row["against"],
            "Also": well_known(row),
        }
        for row in headline_rows(results)
    ]
    everyday = [row["ratio"] for row in results["rows"] if row["group"] == "everyday"]
    if everyday:
        work, speed = f"{len(everyday)} short calls, as a geometric mean", multiple(geometric_mean(everyday))
        lines.append({"Work": work, "Speed": speed, "Against": "the fastest for each", "Also": ""})
    if not lines:
        return NOT_MEASURED
    return f"{markdown_table(lines, ('Speed',))}\n\nMeasured on {machine(results)}. {tally(results)}"


def peer_rows(results: Results) -> list[Row]:
    return [row for row in results["rows"] if row["is_peer"]]


def tally(results: Results) -> str:
    rows = peer_rows(results)
    behind = sum(row["ratio"] < 1 for row in rows)
    return f"Of the {len(rows)} rows that have a peer, it is ahead in {len(rows) - behind} and behind in {behind}."


def span(ratios: list[float]) -> str:
    least, most = multiple(min(ratios)), multiple(max(ratios))
    return least if least == most else f"{least} to {most}"


def summary(results: Results) -> str:
    """A few lines on wins and losses."""
    rows = peer_rows(results)
    if not rows:
        return NOT_MEASURED
    verdicts: dict[str, list[str]] = {"Ahead in every row": [], "Ahead in some rows": [], "Behind in every row": []}
    for topic, pattern in TOPICS.items():
        ratios = [row["ratio"] for row in rows if re.match(pattern, f"{row['group']}/{row['name']}")]
        ahead = sum(ratio >= 1 for ratio in ratios)
        if not ratios:
            continue
        if ahead == len(ratios):
            verdicts["Ahead in every row"].append(f"{topic} ({span(ratios)})")
        elif ahead:
            verdicts["Ahead in some rows"].append(f"{topic} ({ahead} of {len(ratios)}; {span(ratios)})")
        else:
            verdicts["Behind in every row"].append(f"{topic} ({span(ratios)})")
    losses = sorted((row for row in rows if row["ratio"] < 1), key=lambda row: row["ratio"])
    verdicts["The worst losses"] = [
        f"{title(results, row)} ({multiple(row['ratio'])} {row['against']})" for row in losses[:3]
    ]
    weighed = [row for row in rows if rival(row)["megabytes"] is not None]
    if weighed:
        heavier = sum(map(needs_more_memory, weighed))
        verdicts["Memory"] = [f"more than that peer in {heavier} of the {len(weighed)} rows that measure it"]
    verdicts["Not measured"] = [f"more than {results['setting']['cores']} cores"]
    bullets = "\n".join(f"- **{verdict}:** {'; '.join(found)}." for verdict, found in verdicts.items() if found)
    return f"A ratio is our speed as a multiple of the fastest other library's. {tally(results)}\n\n{bullets}"


def chart(results: Results) -> str:
    """A bar for each headline row, on a logarithmic scale."""
    rows = headline_rows(results)
    if not rows:
        return ""
    least, most = min(1, *(row["ratio"] for row in rows)), max(2, *(row["ratio"] for row in rows))

    def x(ratio: float) -> float:
        return round(5 + 250 * log10(ratio / least) / log10(most / least), 1)

    shapes = []
    for number, row in enumerate(rows):
        y, (left, right) = 32 * number, sorted([x(1), x(row["ratio"])])
        colour = "#3b8bd4" if row["ratio"] >= 1 else "#d9534f"
        shapes += [
            f'<text x="9" y="{y + 13}">{title(results, row).replace("`", "")}</text>',
            f'<rect x="{left}" y="{y + 17}" width="{right - left:.1f}" height="11" fill="{colour}"/>',
            f'<path d="M{x(1)} {y + 15}v15" stroke="currentColor"/>',
            f'<text x="{right + 4:.1f}" y="{y + 27}">{multiple(row["ratio"])} {row["against"]}</text>',
        ]
    height = 32 * len(rows)
    return (
        f'<svg viewBox="0 0 370 {height + 18}" width="440" font-size="11" fill="currentColor" role="img" '
        f'aria-label="Speed ratios of the main rows">{"".join(shapes)}'
        f'<text x="9" y="{height + 13}">Each bar starts at 1×. The scale is logarithmic.</text></svg>'
    )


def memory(row: Row) -> str:
    ours, theirs = row["times"]["ours"]["megabytes"], rival(row)["megabytes"]
    return "" if None in (ours, theirs) else f"{ours:,}/{theirs:,}"


def peer_line(results: Results, row: Row) -> dict[str, str]:
    lower, upper = rival(row)["spread"]
    left_out = [f"{name} {reason}" for name, reason in row.get("left_out", {}).items()]
    return {
        "Work": title(results, row),
        "Time": duration(row["times"]["ours"]["seconds"]),
        "Speed": f"**{multiple(row['ratio'])}** ({rounded(lower, 2)}–{rounded(upper, 2)})",
        "Against": row["against"] + ("" if rival(row)["compared"] else " †"),
        "MB, ours/its": memory(row),
        "Also": "; ".join(filter(None, [well_known(row), row.get("note"), *left_out])),
    }


def baseline_line(results: Results, row: Row) -> dict[str, str]:
    return {
        "Work": title(results, row),
        "Time": duration(row["times"]["ours"]["seconds"]),
        "Baseline": row["against"] + ("" if rival(row)["compared"] else " †"),
        "Its time": duration(rival(row)["seconds"]),
        "MB, ours/its": memory(row),
        "Also": row.get("note", ""),
    }


def growth_line(results: Results, row: Row) -> dict[str, str]:
    return {
        "Work": title(results, row),
        "Time": duration(row["times"]["ours"]["seconds"]),
        "Over a tenth's": multiple(1 / row["ratio"]),
        "MB, all/tenth": memory(row),
    }


def serial_line(results: Results, row: Row) -> dict[str, str]:
    return {"Work": title(results, row), "Serial share": f"{min(1 / row['ratio'], 1):.1%}"}


def tables(results: Results, group: str) -> str:
    """A group's rows: first those against peers, and then those against baselines."""
    rows = [row for row in results["rows"] if row["group"] == group]
    other_line = {"growth": growth_line, "serial": serial_line}.get(group, baseline_line)
    parts = [
        [peer_line(results, row) for row in rows if row["is_peer"]],
        [other_line(results, row) for row in rows if not row["is_peer"]],
    ]
    numbers = ("Time", "Speed", "Its time", "MB, ours/its", "Over a tenth's", "MB, all/tenth", "Serial share")
    return "\n\n".join(markdown_table(lines, numbers) for lines in parts if lines) or NOT_MEASURED


def folded_tables(results: Results, group: str, label: str) -> str:
    return f"<details><summary>{label}</summary>\n\n{tables(results, group)}\n\n</details>"


def setting(results: Results) -> str:
    """The machine, the texts and the versions."""
    found = results["setting"]
    if not found:
        return NOT_MEASURED
    sizes = found["megabytes"]
    versions, others = (
        ", ".join(f"{name} {version}" for name, version in found[key].items())
        for key in ("versions", "interop_versions")
    )
    return (
        f"The text is {sizes['mixed']} MB: {sizes['english']} of English, {sizes['code']} of code and "
        f"{sizes['multilingual']} in other languages. The large text is {sizes['large']} MB.\n\n"
        f"Measured on {machine(results)}, with Python {found['python']} and {versions}. "
        f"Rows with peers that need an older tokenizers use {others}."
    )
