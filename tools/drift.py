"""Fail unless bpe_nbdev/ is exactly what the notebooks generate: nothing stale, missing or orphaned."""

import shutil
import sys
import tempfile
from pathlib import Path

from generate import generate
from tangle import ROOT

WRITTEN_BY_HAND = {"py.typed", "_engine.pyi"}
BUILT = {".pyc", ".so", ".pyd"}


def generated_files(root: Path) -> dict[str, bytes]:
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in (root / "bpe_nbdev").rglob("*")
        if path.is_file() and path.suffix not in BUILT and path.name not in WRITTEN_BY_HAND
    }


def drifted(root: Path = ROOT) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        fresh = Path(folder)
        shutil.copytree(root / "nbs", fresh / "nbs")
        shutil.copy(root / "settings.ini", fresh)
        generate(fresh)
        expected, found = generated_files(fresh), generated_files(root)
    return sorted(name for name in expected | found if expected.get(name) != found.get(name))


if __name__ == "__main__":
    if names := drifted():
        sys.exit(f"Not what the notebooks generate: {', '.join(names)}. Run `make export`, and delete any orphan.")
    print("bpe_nbdev/ equals the notebooks.")
