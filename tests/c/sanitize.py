"""The library and its binding under AddressSanitizer, UndefinedBehaviorSanitizer and ThreadSanitizer."""

import os
import shutil
import sys
import sysconfig

import pytest
from samples import HERE, ROOT, TEXT, run, saved_tokenizers
from test_c_header import export_for_header_user

SOURCE = ROOT / "bpe_nbdev" / "csrc"
BUILD = ["-std=c11", "-g", "-O1", "-fno-sanitize-recover=all"]
MEMORY, THREADS = "-fsanitize=address,undefined", "-fsanitize=thread"


@pytest.mark.parametrize(("program", "sanitizer"), [("allocations", MEMORY), ("threads", THREADS)])
def test_the_library(program, sanitizer, tmp_path):
    (tmp_path / "text").write_bytes(TEXT)
    run("clang", *BUILD, sanitizer, "-pthread", "-I", SOURCE, HERE / f"{program}.c", "-o", tmp_path / program)
    run(tmp_path / program, tmp_path / "text", *saved_tokenizers(tmp_path))


def test_the_export(tmp_path):
    export_for_header_user(tmp_path)
    run("clang", *BUILD, MEMORY, "-I.", "-c", "bpe.c", "tokenizer_data.c", cwd=tmp_path)
    for source, program in (HERE / "header_user.c", "user"), ("main.c", "tokenize"):
        run("clang", *BUILD, MEMORY, "-I.", source, "bpe.o", "tokenizer_data.o", "-o", program, cwd=tmp_path)
    run("./user", cwd=tmp_path)
    ids = run("./tokenize", "encode", "tokenizer.bpe", cwd=tmp_path, input=TEXT, stdout=-1).stdout
    assert run("./tokenize", "decode", "tokenizer.bpe", cwd=tmp_path, input=ids, stdout=-1).stdout == TEXT


def with_rebuilt_binding(folder, flags, runtime, *tests):
    """Run tests on a copy of the package. Python itself is not instrumented, so the runtime is loaded ahead of it."""
    package = shutil.copytree(ROOT / "bpe_nbdev", folder / "bpe_nbdev", ignore=shutil.ignore_patterns("*.so"))
    headers = sysconfig.get_path("include")
    run("gcc", *BUILD, *flags, "-shared", "-fPIC", "-I", headers, SOURCE / "module.c", "-o", package / "_engine.so")
    settings = {
        "LD_PRELOAD": run("gcc", f"-print-file-name={runtime}", stdout=-1, text=True).stdout.strip(),
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0",  # for leaks, binding_faults.py counts blocks
        "TSAN_OPTIONS": "halt_on_error=1",
        "PYTHONMALLOC": "malloc",  # so that a read past a bytes object is seen
        "OPENBLAS_NUM_THREADS": "1",
    }
    script = (
        "import os, sys, pytest, bpe_nbdev._engine as engine\n"
        "assert engine.__file__.startswith(os.getcwd())\n"
        "del os.environ['LD_PRELOAD']\n"
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    run(
        sys.executable,
        "-c",
        script,
        "-q",
        "--capture=sys",
        *tests,
        cwd=folder,
        env=os.environ | settings,
    )


def test_the_binding_keeps_within_its_memory(tmp_path):
    flags = [MEMORY, "-D_GNU_SOURCE=1", "-include", HERE / "failing.h"]
    files = [
        HERE / "binding_faults.py",
        *(HERE.parent / f"test_{name}.py" for name in ["twins", "tokenizer", "dropout", "threads"]),
        *(HERE.parent / f"test_{name}.py" for name in ["direct_methods", "json_merges"]),
    ]
    slow = "code_point or exported_c or crosscheck or cs336 or cache_stays or long_text or equal or cutting or double"
    slow += " or lies_past or gpt2_hello"
    chosen = f"not ({slow}) or (equals_the and o200k and not exported_c) or readers_c"
    with_rebuilt_binding(tmp_path, flags, "libasan.so", *files, "-k", chosen)


def test_the_binding_has_no_data_race(tmp_path):
    files = [HERE.parent / f"test_{name}.py" for name in ["sharing", "twins", "threads"]]
    chosen = "(sharing and threads) or trie_is_built or a_total or gathered or finished_by_the_caller"
    with_rebuilt_binding(tmp_path, [THREADS], "libtsan.so", *files, "-k", chosen)
