"""The export builds without a warning on gcc and clang, works from C++, and gives the same ids on other processors."""

import pytest
from samples import HERE, TEXT, run, saved_tokenizers
from test_c_header import export_for_header_user

from bpe_nbdev import _engine

STRICT = ["-O2", "-Wall", "-Wextra", "-pedantic", "-Werror", "-I."]
# Clang has Microsoft's keywords. Unlike that compiler, it needs leave to use AVX-512 anywhere.
AS_MICROSOFT = ["-fms-extensions", "-fgnuc-version=0", f"-I{HERE / 'as_microsoft'}", "-include", "intrin.h"]
AS_MICROSOFT += ["-march=icelake-server", "-Wno-language-extension-token"]
MACHINES = {
    "gcc": (["gcc"], []),
    "clang": (["clang"], []),
    "without SIMD": (["gcc", "-DBPE_PORTABLE"], []),
    "x86 without AVX": (["gcc"], ["qemu-x86_64", "-cpu", "Nehalem"]),
    "x86 without AVX-512": (["gcc"], ["qemu-x86_64", "-cpu", "Haswell"]),
    "as Microsoft's compiler": (["clang", *AS_MICROSOFT], []),
    "aarch64": (["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64"]),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    export_for_header_user(folder := tmp_path_factory.mktemp("export"))
    return folder


@pytest.fixture(scope="module")
def tokenizers(folder):
    return saved_tokenizers(folder)


@pytest.mark.parametrize("machine", MACHINES)
def test_the_same_ids_and_no_warning(machine, folder, tokenizers):
    compiler, emulator = MACHINES[machine]
    run(*compiler, "-std=c11", *STRICT, "bpe.c", "main.c", "tokenizer_data.c", "-o", "tokenize", cwd=folder)
    if "-march=icelake-server" in compiler and _engine.limit_vectors(2) < 2:
        pytest.skip("it compiles, but this processor cannot run it")
    for path, tok in tokenizers.items():
        program = [*emulator, folder / "tokenize"]
        ids = run(*program, "encode", path, "--allow-special", "--drop-missing", input=TEXT, stdout=-1).stdout
        expected = tok.encode(TEXT, allowed_special="all", drop_missing=True)
        assert list(map(int, ids.split())) == expected
        assert run(*program, "decode", path, input=ids, stdout=-1).stdout == tok.decode_bytes(expected)


@pytest.mark.parametrize(("c", "cpp"), [("gcc", "g++"), ("clang", "clang++")])
def test_the_header_works_from_cpp(c, cpp, folder):
    run(c, "-std=c11", "-c", "bpe.c", "tokenizer_data.c", cwd=folder)
    run(cpp, "-std=c++11", *STRICT, HERE / "from_cpp.cpp", "bpe.o", "tokenizer_data.o", "-o", "from_cpp", cwd=folder)
    run(folder / "from_cpp")
