"""Write everything under bpe_nbdev/: the C files and the Python modules."""

import subprocess
import sys
from pathlib import Path

import tangle


def generate(root: Path = tangle.ROOT) -> None:
    tangle.write(root)
    subprocess.run([Path(sys.executable).with_name("nbdev_export")], cwd=root, check=True)


if __name__ == "__main__":
    generate()
