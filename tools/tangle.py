"""Join the notebooks' C fences into bpe_nbdev/csrc/, or with --back copy edits made there into the notebooks."""

import argparse
import hashlib
import json
import re
from collections import defaultdict
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parent.parent
FENCE = re.compile(r'^```\{\.c filename="(?P<file>[\w.]+)"\}\n(?P<code>.*?)\n```$', re.MULTILINE | re.DOTALL)
MARKER = re.compile(r"^// %% (.+)\n", re.MULTILINE)
BANNER = "// %% Generated: edit the notebook, or edit here and run `python tools/tangle.py --back`.\n"


def notebooks(root: Path) -> list[Path]:
    return [path for path in sorted((root / "nbs").rglob("*.ipynb")) if ".ipynb_checkpoints" not in path.parts]


def label(root: Path, notebook: Path, cell_number: int, fence_number: int) -> str:
    return f"{notebook.relative_to(root).as_posix()} cell {cell_number} fence {fence_number}"


def tangled(root: Path = ROOT) -> dict[str, str]:
    """The text of each C file, as the notebooks have it."""
    pieces = defaultdict(list)
    for path in notebooks(root):
        for cell_number, cell in enumerate(json.loads(path.read_bytes())["cells"]):
            if cell["cell_type"] == "markdown":
                for number, fence in enumerate(FENCE.finditer("".join(cell["source"]))):
                    pieces[fence["file"]].append(f"// %% {label(root, path, cell_number, number)}\n{fence['code']}\n")
    return {name: BANNER + "\n".join(texts) for name, texts in pieces.items()}


def check_engine(root: Path = ROOT) -> None:
    """Fail unless the engine was built from the C that the notebooks now hold. Every chapter with C calls this."""
    from bpe_nbdev._engine import SOURCE_DIGEST

    sources = {path.name: path.read_text("utf-8") for path in (root / "bpe_nbdev" / "csrc").iterdir()} | tangled(root)
    digest = hashlib.sha256("".join(sources[name] for name in sorted(sources)).encode()).hexdigest()
    assert digest == SOURCE_DIGEST, "the engine is older than the C in the notebooks: run `make export engine`"


def write_if_changed(path: Path, text: str) -> None:
    """An untouched file needs no rebuild."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8", newline="\n")


def write(root: Path = ROOT) -> None:
    for name, text in tangled(root).items():
        write_if_changed(root / "bpe_nbdev" / "csrc" / name, text)


def write_back(root: Path = ROOT) -> None:
    edited: dict[str, str] = {}
    for path in (root / "bpe_nbdev" / "csrc").iterdir():
        _, *parts = MARKER.split(path.read_text("utf-8"))
        edited.update(zip(parts[::2], parts[1::2], strict=True))
    for path in notebooks(root):
        notebook = nbformat.read(path, 4)
        before = [cell.source for cell in notebook.cells]
        for cell_number, cell in enumerate(notebook.cells):
            # Last fence first, so that the earlier ones' offsets stay true.
            for number, fence in reversed(list(enumerate(FENCE.finditer(cell.source)))):
                code = edited.get(label(root, path, cell_number, number), fence["code"]).rstrip("\n")
                cell.source = cell.source[: fence.start("code")] + code + cell.source[fence.end("code") :]
        if before != [cell.source for cell in notebook.cells]:
            nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--back", action="store_true", help="copy edits from the C files into the notebooks")
    if parser.parse_args().back:
        write_back()
    write()
