"""The README's snippets run as written. `make test` and `pip install` are run by CI and by test_install.py."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT

README = (ROOT / "README.md").read_text("utf-8")


@pytest.fixture
def folder(tmp_path):
    for name in "README.md", "LICENSE":
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def snippets(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", README)


def test_the_python_and_then_the_shell(folder):
    (python,), (_, shell) = snippets("python"), snippets("sh")
    assert "c: passed" in subprocess.check_output([sys.executable, "-W", "error", "-c", python], cwd=folder, text=True)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = subprocess.check_output(["sh", "-ec", shell], cwd=folder, env=environment, text=True)
    assert "Hello, tokenizer\n" in printed and "c: passed" in printed


def test_the_demo_on_ones_own_corpus(folder):
    printed = subprocess.check_output([sys.executable, ROOT / "tools" / "demo.py", "README.md"], cwd=folder, text=True)
    assert "c: passed" in printed


def test_its_links_lead_somewhere():
    local = [link for link in re.findall(r"\]\((.*?)\)", README) if "://" not in link]
    assert local and [link for link in local if not (ROOT / link).exists()] == []
