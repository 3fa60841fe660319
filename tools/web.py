"""Compile the engine to WebAssembly, with the C compiler in the `ziglang` package."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tangle import ROOT

EXPORTS = "malloc free bpe_status_text bpe_load_memory bpe_free bpe_encode bpe_token_bytes bpe_checksum bpe_learn"


def engine() -> bytes:
    flags = ["-target", "wasm32-wasi", "-mexec-model=reactor", "-msimd128", "-O2", "-s", "-Wl,-z,stack-size=1048576"]
    flags += [f"-Wl,--export={name}" for name in EXPORTS.split()]
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "engine.wasm")
        subprocess.run(
            [sys.executable, "-m", "ziglang", "cc", *flags, ROOT / "bpe_nbdev/csrc/web.c", "-o", out], check=True
        )
        return out.read_bytes()
