"""Write everything under bpe_nbdev/: the C files, the Unicode tables and the Python modules."""

import subprocess
import sys
from pathlib import Path

import tangle
import unicode_tables


def generate(root: Path = tangle.ROOT) -> None:
    tangle.write(root)
    unicode_tables.write(root)
    subprocess.run([Path(sys.executable).with_name("nbdev_export")], cwd=root, check=True)


if __name__ == "__main__":
    generate()
