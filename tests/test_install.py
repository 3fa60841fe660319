"""The main job, from a fresh environment outside the checkout, for each way of installing."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

MAIN_JOB = """
import argparse, importlib.util, pathlib, bpe_nbdev
assert not importlib.util.find_spec("nbdev") and not importlib.util.find_spec("fastcore")
package = pathlib.Path(bpe_nbdev.__file__).parent
assert "site-packages" in package.parts and (package / "py.typed").exists() and (package / "_engine.pyi").exists()
text = pathlib.Path(argparse.__file__).read_text("utf-8")
tok = bpe_nbdev.Tokenizer.train(text, 600)
assert tok.decode(tok.encode(text)) == text and bpe_nbdev.crosscheck(tok, text).ok
tok.save("tok.bpe")
"""


def run(*command, cwd):
    subprocess.run(command, cwd=cwd, check=True)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A repository of the files that are, or would be, committed; and its sdist and wheel."""
    repository, built = tmp_path_factory.mktemp("repository"), tmp_path_factory.mktemp("built")
    listed = subprocess.run(["git", "ls-files", "-coz", "--exclude-standard"], cwd=ROOT, capture_output=True, text=True)
    if listed.returncode:
        pytest.skip("this copy of the project is not a git checkout")
    for name in filter(lambda name: (ROOT / name).is_file(), listed.stdout.split("\0")):
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, repository / name)
    for command in ["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot", "--no-gpg-sign"]:
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *command, cwd=repository)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", built, repository, cwd=built)
    (wheel,), (sdist,) = built.glob("*-cp3*.whl"), built.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{repository.as_uri()}"}


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    return folder / "bin"


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_installed_package_runs_the_main_job(kind, sources, environment, tmp_path):
    run(environment / "pip", "uninstall", "-qy", "bpe_nbdev", cwd=tmp_path)
    run(environment / "pip", "install", "-q", "--no-compile", sources[kind], cwd=tmp_path)
    run(environment / "python", "-c", MAIN_JOB, cwd=tmp_path)
    run(environment / "bpe-nbdev", "export", "tok.bpe", "--format", "c", "-o", "c", cwd=tmp_path)
    exported = {path.name for path in (tmp_path / "c").iterdir()}
    assert exported == {"CMakeLists.txt", "bpe.c", "bpe.h", "main.c", "tokenizer.bpe"}


def test_the_readmes_example_runs_from_the_wheel_with_no_compiler(request, environment, tmp_path):
    run(environment / "pip", "uninstall", "-qy", "bpe_nbdev", cwd=tmp_path)
    wheel, bare = os.environ.get("WHEEL") or request.getfixturevalue("sources")["wheel"], {"PATH": str(environment)}
    run(environment / "pip", "install", "-q", "--only-binary", ":all:", wheel, cwd=tmp_path)
    shutil.copy(ROOT / "README.md", tmp_path)
    _, example = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"))
    subprocess.run([environment / "python", "-W", "error", "-c", example], cwd=tmp_path, env=bare, check=True)
    assert (tmp_path / "c_tokenizer" / "bpe.c").exists()


def test_the_binding_has_no_format_that_ties_a_wheel_to_the_python_that_built_it():
    """Built against 3.13 or later, a format with `#` raises SystemError on 3.11 and 3.12."""
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("bpe_nbdev/csrc/*.c"))
    formats = re.findall(r'Py(?:_BuildValue|Arg_ParseTuple|Object_CallFunction)\([^"]*"([^"]*)"', source)
    assert len(formats) > 10 and not [format for format in formats if "#" in format]
