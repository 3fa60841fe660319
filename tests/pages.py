"""Take the code off the site's pages, and run it as a reader would."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from conftest import ROOT


def cells(page, kind):
    """The cells of a page, which is named without its numbers, as in `recipes/folder`."""
    (path,) = (ROOT / "nbs").glob("/".join(f"[0-9][0-9]_{part}" for part in page.split("/")) + ".ipynb")
    notebook = json.loads(path.read_bytes())
    return [cell for cell in notebook["cells"] if cell["cell_type"] == kind]


def code(page):
    """The code cells that the page does not hide, as one script."""
    sources = ("".join(cell["source"]) for cell in cells(page, "code"))
    return "\n".join(source for source in sources if not source.startswith("#| hide"))


def fences(page, language):
    """The snippets in the page's prose, which executing the notebook does not run."""
    return re.findall(rf"(?s)```{language}\n(.*?)```", prose(page))


def run_shell(script, folder):
    """Run a script with this environment's commands, end what it leaves in the background, and return its output."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
        shell = subprocess.Popen(["sh", "-ec", script], cwd=folder, env=environment, stdout=output, process_group=0)
        try:
            assert shell.wait(timeout=600) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
        output.seek(0)
        return output.read()


def prose(page):
    """The page's text."""
    return "\n".join("".join(cell["source"]) for cell in cells(page, "markdown"))
