"""The export and the extension, cross-compiled with Zig: run under Wine and Node, and only compiled for macOS."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest
from samples import ROOT, TEXT, run, saved_tokenizers
from test_c_header import export_for_header_user

CC = [sys.executable, "-m", "ziglang", "cc", "-std=c11", "-O2", "-Wall", "-Wextra", "-Werror"]
WINDOWS_PYTHON = ROOT / ".venvs" / "windows"
WASI = """
const wasi = new (require("node:wasi").WASI)({version: "preview1", args: process.argv.slice(1), preopens: {".": "."}});
const code = require("node:fs").readFileSync(process.argv[1]);
WebAssembly.instantiate(code, {wasi_snapshot_preview1: wasi.wasiImport}).then(({instance}) => wasi.start(instance));
"""
NODE = ["node", "--no-turbo-fast-api-calls", "--no-warnings", "-e", WASI]
SYSTEMS = {
    "windows": (["-target", "x86_64-windows-gnu", "-include", "windows.h"], ["wine"]),
    "wasm": (["-target", "wasm32-wasi"], NODE),
    "wasm SIMD": (["-target", "wasm32-wasi", "-msimd128"], NODE),
    "macOS on Arm": (["-target", "aarch64-macos"], None),
    "macOS on Intel": (["-target", "x86_64-macos"], None),
}
os.environ |= {"WINEDEBUG": "-all", "WINEPREFIX": str(ROOT / ".venvs" / "wine")}


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_export(system, tmp_path):
    flags, runner = SYSTEMS[system]
    export_for_header_user(tmp_path)
    run(*CC, *flags, "bpe.c", "main.c", "-o", "tokenize.exe", cwd=tmp_path)
    (tmp_path / "text").write_bytes(TEXT)
    for path, tok in saved_tokenizers(tmp_path).items() if runner else ():
        with open(tmp_path / "ids", "wb") as ids:
            run(*runner, "tokenize.exe", "encode", path.name, "text", "--drop-missing", cwd=tmp_path, stdout=ids)
        assert list(map(int, (tmp_path / "ids").read_bytes().split())) == tok.encode(TEXT, drop_missing=True)


@pytest.mark.parametrize("target", ["aarch64-macos", "x86_64-macos"])
def test_the_extension_compiles_for_macos(target, tmp_path):
    """Against this system's Python headers, as those of macOS hardly differ."""
    options = ["-c", "-DSOURCE_DIGEST=0", "-isystem", sysconfig.get_path("include"), "-o", tmp_path / "engine.o"]
    run(*CC, "-target", target, *options, ROOT / "bpe_nbdev/csrc/module.c")


def test_the_python_tests_under_wine(tmp_path):
    for name in "bpe_nbdev", "tests":
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    options = [
        "-shared",
        "-DSOURCE_DIGEST=0",
        "-isystem",
        WINDOWS_PYTHON / "include",
        WINDOWS_PYTHON / "libs/python312.lib",
    ]
    run(
        *CC,
        "-target",
        "x86_64-windows-gnu",
        *options,
        "bpe_nbdev/csrc/module.c",
        "-o",
        "bpe_nbdev/_engine.pyd",
        cwd=tmp_path,
    )
    platform = ["--platform", "win_amd64", "--python-version", "3.12", "--only-binary", ":all:", "--target", tmp_path]
    packages = ["numpy<2", "regex", "tqdm", "click", "filelock", "pytest", "colorama"]  # NumPy 2 needs more than Wine 8
    run(sys.executable, "-m", "pip", "install", "-q", *platform, *packages)
    command = ["wine", WINDOWS_PYTHON / "python.exe", "-m", "pytest", "-q", "--tb=short", "tests/test_any_system.py"]
    command += ["tests/test_twins.py", "-k", "not exported_c and not crosscheck"]
    done = subprocess.run(command, cwd=tmp_path, input="", capture_output=True, text=True)  # Wine takes only pipes
    print(done.stdout, done.stderr)
    assert done.returncode == 0
