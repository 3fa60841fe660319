def duration(seconds: float) -> str:
    for unit, name in (1, "s"), (1e-3, "ms"), (1e-6, "µs"):
        if seconds >= 0.9995 * unit:
            return f"{seconds / unit:.3g} {name}"
    return f"{seconds * 1e9:.0f} ns"


def needs_more_memory(row):
    ours, theirs = (row["times"][name]["megabytes"] for name in ("ours", row["against"]))
    return None not in (ours, theirs) and ours > theirs
