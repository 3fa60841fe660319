"""Edit notebooks from a shell or a plain editor.

open nbs/A/B.ipynb ...   write each as the script .edit/A/B.py
save .edit/A/B.py ...    format each, put it back (or create its notebook), then as `run`
run  nbs/A/B.ipynb ...   regenerate the package, rebuild the engine, and store each notebook's fresh outputs
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jupytext
import nbformat
from execnb.shell import CaptureShell
from generate import generate
from jupytext.combine import combine_inputs_with_outputs
from tangle import ROOT

KERNEL = {"display_name": "python3", "language": "python", "name": "python3"}


def tool(name: str, *arguments: str | Path) -> None:
    subprocess.run([Path(sys.executable).with_name(name), *arguments], cwd=ROOT, check=True)


def open_as_script(path: Path) -> None:
    script = ROOT / ".edit" / path.relative_to(ROOT / "nbs").with_suffix(".py")
    script.parent.mkdir(parents=True, exist_ok=True)
    notebook = nbformat.read(path, 4)
    notebook.metadata = {"jupytext": {"cell_markers": '"""', "notebook_metadata_filter": "-all"}}
    jupytext.write(notebook, script, fmt="py:percent")


def separate_title(notebook: nbformat.NotebookNode) -> None:
    """nbdev takes a page's title and summary from its first cell, and drops whatever else is there."""
    first = notebook.cells[0]
    title, *rest = re.split(r"\n\n(?!> )", first.source, maxsplit=1)
    if rest:
        first.source = title
        notebook.cells.insert(1, nbformat.v4.new_markdown_cell(rest[0]))


def save_as_notebook(script: Path) -> Path:
    path = ROOT / "nbs" / script.relative_to(ROOT / ".edit").with_suffix(".ipynb")
    path.parent.mkdir(parents=True, exist_ok=True)
    notebook = jupytext.read(script, fmt="py:percent")
    separate_title(notebook)
    if path.exists():
        notebook = combine_inputs_with_outputs(notebook, nbformat.read(path, 4))  # keeps the cell ids
    notebook.metadata = {"kernelspec": KERNEL}
    nbformat.write(notebook, path)
    tool("ruff", "check", "--quiet", "--select", "I", "--fix", path)
    tool("ruff", "format", "--quiet", path)
    return path


def executed(path: Path) -> nbformat.NotebookNode:
    """The notebook with fresh outputs. A cell that is not evaluated keeps its own."""
    os.chdir(path.parent)
    notebook, shell = nbformat.read(path, 4), CaptureShell()
    for cell in notebook.cells:
        if cell.cell_type == "code" and "#| eval: false" not in cell.source:
            outputs = shell.run(cell.source)
            if shell.exc:
                raise RuntimeError(f"{shell.exc!r} in {path.name}, in the cell:\n{cell.source[:300]}")
            cell.outputs = nbformat.from_dict([] if cell.source.startswith("#| hide") else outputs)
    return notebook


def refresh(path: Path) -> None:
    """Store a notebook's fresh outputs."""
    from nbdev.clean import clean_nb

    clean_nb(notebook := executed(path))
    nbformat.write(nbformat.v4.to_notebook(notebook), path)


def in_processes(work: Callable[[Path], object], paths: list[Path]) -> Iterator[tuple[Path, str]]:
    """Do the work on each notebook in a new process, and yield what went wrong, if anything did."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["execnb.shell", "nbdev.clean", "nbformat", "jupytext", "numpy"])
    with ProcessPoolExecutor(2, context, max_tasks_per_child=1) as pool:
        for path, future in [(path, pool.submit(work, path)) for path in paths]:
            yield path, str(future.exception() or "")


def run(paths: list[Path]) -> None:
    generate()
    tool("python", "setup.py", "--quiet", "build_ext", "--inplace")
    if faults := [fault for _, fault in in_processes(refresh, paths) if fault]:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["open", "save", "run"])
    parser.add_argument("paths", nargs="+", type=lambda name: Path(name).resolve())
    options = parser.parse_args()
    if options.action == "open":
        for path in options.paths:
            open_as_script(path)
    else:
        run([save_as_notebook(path) for path in options.paths] if options.action == "save" else options.paths)
