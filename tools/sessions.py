"""Shell sessions for the book's pages: each command is run, and shown with what it printed."""

import os
import subprocess
import sys
import textwrap


def session(script: str, folder: str = ".") -> None:
    """Run each line. Only one that is marked `# a mistake` may fail, and it must."""
    environment = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"}
    for line in textwrap.dedent(script).strip().splitlines():
        done = subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        print(f"$ {line}\n{done.stdout}{done.stderr}".rstrip())
        assert done.returncode == int("# a mistake" in line), done.stderr
