"""Run every page twice: as a reader who copies what it shows, and whole, to see that its stored outputs are current."""

import codeop
import os
import platform
import re
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import nbformat
from downloads import as_shown
from notebook import executed, in_processes
from tangle import ROOT, notebooks

OUTPUTS_FROM = "3.11.7"  # the examples train on Python's own files, which differ between versions


def run_as_copied(path: Path) -> None:
    cells = [cell.source for cell in as_shown(path).cells if cell.cell_type == "code"]
    sys.modules.update(dict.fromkeys(["fastcore", "figures", "sessions", "tangle"]))  # which a reader lacks
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        os.chdir(folder)
        namespace = vars(sys.modules.setdefault("page", type(sys)("page")))
        compile_cell = codeop.Compile()  # which keeps `from __future__` for later cells, as Jupyter does
        for source in cells:
            if "#| eval: false" not in source:  # `make interop` runs those
                exec(compile_cell(source + "\n", path.name, "exec"), namespace)


def shown_text(cell: nbformat.NotebookNode, is_timed: bool) -> str:
    outputs = [output.get("data", {"text/plain": output.get("text", "")}) for output in cell.outputs]
    text = "".join("".join(data[kind]) for data in outputs for kind in sorted(data) if kind.startswith("text/"))
    text = re.sub(r" at 0x[0-9a-f]+", "", text)
    return "".join(re.findall("[A-Za-z]+", text)) if is_timed else text


def check_outputs(path: Path) -> None:
    stored = nbformat.read(path, 4)
    is_timed = any(re.search("perf_counter|timeit|process_time", cell.source) for cell in stored.cells)
    for old, new in zip(stored.cells, executed(path).cells, strict=True):
        if old.cell_type == "code" and shown_text(old, is_timed) != shown_text(new, is_timed):
            raise ValueError(f"a stored output is stale: use tools/notebook.py run. The cell:\n{old.source[:200]}")


if __name__ == "__main__":
    checks = [run_as_copied, check_outputs] if platform.python_version() == OUTPUTS_FROM else [run_as_copied]
    if check_outputs not in checks:
        print(f"Stored outputs are not compared, as they come from Python {OUTPUTS_FROM}.")
    paths = [Path(name).resolve() for name in sys.argv[1:]] or notebooks(ROOT)
    faults = [
        f"{path.relative_to(ROOT)}, {check.__name__}: {fault}"
        for check in checks
        for path, fault in in_processes(check, paths)
        if fault
    ]
    sys.exit("\n".join(faults) or None)
