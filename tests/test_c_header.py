import subprocess
from pathlib import Path

import regex

from bpe_nbdev import Tokenizer

C_TESTS = Path(__file__).parent / "c"


def export_for_header_user(folder):
    Tokenizer.from_merges([]).export(folder, "c", embed=True)
    tok = Tokenizer.from_merges([(104, 105)], split="gpt2").with_special_tokens(bos_token="<s>", eos_token="</s>")
    tok.export(folder, "c", overwrite=True)  # must refresh the array, though it does not ask for one
    Tokenizer.from_merges([], split=regex.compile("a")).save(folder / "custom.bpe")


def test_a_program_written_against_the_header(tmp_path):
    export_for_header_user(tmp_path)
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-I."]
    subprocess.run(["cc", *flags, C_TESTS / "header_user.c", "bpe.c", "tokenizer_data.c"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], cwd=tmp_path, check=True)


def test_the_seed_decides_which_pieces_collide(tmp_path):
    Tokenizer.from_merges([]).export(tmp_path, "c")
    subprocess.run(["cc", "-std=c11", "-I.", C_TESTS / "seeds.c"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], cwd=tmp_path, check=True)
