"""Counting, showing and comparing from a shell, and the words of its messages."""

import io
import json
import random
import re
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import pytest
from generators import later_models, odd_model, trained_model

from bpe_nbdev import Tokenizer
from bpe_nbdev.cli import for_the_shell, main
from bpe_nbdev.cli.ids import _read_ids
from bpe_nbdev.cli.vocabularies import differences
from bpe_nbdev.core.model import Model

TOK = Tokenizer(trained_model(0, "gpt2"))
SOURCES = {
    "app/main.py": "print('the Word')\n",
    "app/empty.py": "",
    "app/lib/index.js": "let a = 1;\n",
    "app/package.json": '{"name": "app"}\n',
    "app/list.json": "[1, 2]",
    "app/table.csv": "a,b\n1,2\n",
    "app/Makefile": "all:\n\ttrue\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TOK.save("tok.bpe")
    Tokenizer.from_merges([]).save("bytes.bpe")

    def run(line, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return main(line.split()), *capsys.readouterr()

    return run


def write(files):
    for name, data in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())


@pytest.mark.filterwarnings("always:::bpe_nbdev")
def test_tokens_counts_a_folder_of_source_files(run):
    write(SOURCES | {"app/logo.png": b"\x89PNG\r\n\x1a\n\0\0", "app/old.c": b"caf\xe9", "app/.git/HEAD": "main"})
    expected = {name: TOK.count(text) for name, text in (SOURCES | {"app/old.c": "caf\ufffd"}).items()}
    status, printed, said = run("tokens tok.bpe app --per-file --json")
    report = json.loads(printed)
    assert (status, {Path(file["path"]).as_posix(): file["tokens"] for file in report["files"]}) == (0, expected)
    assert re.search("left out.*logo.png", said) and re.search("plain text.*old.c", said)
    assert json.loads(run("tokens tok.bpe app --json")[1])["tokens"] == report["tokens"] == sum(expected.values())
    assert f"{expected['app/Makefile']}\t{Path('app/Makefile')}" in run("tokens tok.bpe app --per-file")[1].splitlines()


def test_tokens_reads_a_dataset_strictly(run):
    write({"data/a.jsonl": '{"text": "ab"}\n{"text": "c"}', "data/README.md": "#", "more/b.jsonl": '{"body": "ab"}'})
    assert run("tokens bytes.bpe data --per-file")[1].split()[2:] == ["documents", "2", "tokens", "3"]
    for flags in "", "--per-file":
        status, printed, said = run(f"tokens bytes.bpe data more {flags}")
        assert (status, printed) == (1, "") and "name the right one with --field," in said


def test_tokens_does_not_blame_a_file_for_a_byte_that_the_vocabulary_lacks(run):
    write(SOURCES)
    next(tok for seed in range(50) if b"s" not in (tok := Tokenizer(odd_model(seed, "gpt2"))).vocab).save("few.bpe")
    write({"app/s.py": "s"})
    status, _, said = run("tokens few.bpe app")
    assert status == 1 and said.endswith("drop such bytes with --drop-missing\n")


@pytest.mark.filterwarnings("always:::bpe_nbdev")
def test_chat_reads_any_shape_of_record_and_can_skip_bad_ones(run):
    tok = TOK.with_chat_template("chatml")
    tok.save("chat.bpe")
    record = {"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]}
    write({"a.jsonl": json.dumps({"messages": [{"role": "user", "content": "a"}]}) + "\n" + json.dumps(record)})
    assert run("chat chat.bpe a.jsonl --json")[:2] == (1, "")
    status, printed, said = run("chat chat.bpe a.jsonl --json --errors skip")
    assert (status, json.loads(printed)["ids"]) == (0, tok.encode_chat(record).ids) and "cannot be encoded" in said


def test_show_reads_standard_input_and_prints_ids_under_their_tokens(run):
    text = "the Word 中\n" + "a1 " * 40
    assert run("show tok.bpe", b"the")[1] == run("show tok.bpe -", b"the")[1] == run("show tok.bpe the")[1]
    *rows, _ = run("show tok.bpe --ids", text.encode())[1].splitlines()
    assert [int(cell) for row in rows[1::2] for cell in row.split("|")] == TOK.encode(text)
    for labels, ids in zip(rows[::2], rows[1::2], strict=True):
        bars = [[bar.start() for bar in re.finditer(r"\|", row)] for row in (labels.replace("中", "xx"), ids)]
        assert bars[0] == bars[1] and len(ids) <= 80


def test_show_sets_tokenizers_side_by_side(run):
    Tokenizer.from_merges([(97, 98)]).save("ab&.bpe")
    assert run("show bytes.bpe ab< --with ab&.bpe")[1].splitlines() == [
        "bytes.bpe  a|b|<",
        "           (3 tokens)",
        "ab&.bpe    ab|<",
        "           (2 tokens)",
    ]
    html = run("show bytes.bpe ab< --with ab&.bpe --ids --html")[1]
    assert "ab&amp;.bpe" in html and ">&lt;</span><sub>60</sub>" in html


def test_same_says_what_differs(run):
    Tokenizer.from_merges([(97, 98)], split="gpt2").save("ab.bpe")
    assert run("same tok.bpe tok.bpe")[:2] == (0, "the same ids\n")
    status, printed, _ = run("same bytes.bpe ab.bpe")
    assert status == 1 and printed.splitlines()[1:] == [
        "  size: 256 ids against 257",
        "  split: none against gpt2",
        "  tokens: 1 of them, first at id 256: none against 'ab'",
        "  merges: 1 of them, first at rank 0: none against 97 + 98 = 256",
    ]


def test_there_is_a_difference_to_tell_exactly_when_the_ids_may_differ():
    first, *others = [TOK.model, odd_model(1, "none"), *later_models(0).values()]
    for other in others:
        for field in fields(Model):
            mixed = replace(first, **{field.name: getattr(other, field.name)})
            if not field.name.startswith("token_") and max(token.id for token in mixed.added or first.added) < 330:
                assert bool(list(differences(first, mixed))) == (first.ids_fingerprint != mixed.ids_fingerprint)


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ("chunks tok.bpe a.txt --max-tokens 0", "--max-tokens must be at least 1, not 0"),
        ("encode bytes.bpe a.txt --eos", "name one with bpe-nbdev edit --eos-token"),
        ("chat bytes.bpe chat.jsonl", "give it one with bpe-nbdev edit --chat-template chatml"),
        ("export tok.bpe --format bpe -o a.txt", "--overwrite"),
        ("edit tok.bpe -o tok.json", "or use bpe-nbdev export --format hf"),
        ("chunks tok.bpe max_tokens --max-tokens 1", "no file or folder matches 'max_tokens': check the path"),
    ],
)
def test_a_commands_error_names_flags_and_commands(run, line, ending):
    write({"a.txt": "a", "chat.jsonl": '{"messages": [{"role": "user", "content": "a"}]}'})
    status, _, said = run(line)
    assert status == 1 and said.endswith(ending + "\n") and "=" not in said


@pytest.mark.parametrize(
    "text", ["errors=a/b.txt", "data/errors=", "max_tokens.txt", "my-max_tokens", "'use max_tokens'", '"errors=1"']
)
def test_the_users_own_text_is_not_translated(text):
    flags = {"max_tokens": "--max-tokens", "errors": "--errors"}
    assert for_the_shell(f"{text} isn't here: raise max_tokens", flags) == f"{text} isn't here: raise --max-tokens"


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ('use raw=True, or errors="skip"', "use --raw, or --errors skip"),
        ("give Corpus(..., separator='<|a (b)|>') to it", "give --separator '<|a (b)|>' to it"),
        ("give the Corpus errors=", "give --errors"),
        ("with errors=['a', 'b_c']", "with --errors a --errors b_c"),
        (
            "as with_special_tokens(bos_token='<s>', eos_token='</s>')",
            "as bpe-nbdev edit --bos-token '<s>' --eos-token '</s>'",
        ),
        ('with with_chat_template("chatml")', "with bpe-nbdev edit --chat-template chatml"),
        ('use Tokenizer.train(..., split="llama3")', "use bpe-nbdev train --split llama3"),
        ("run the same write_shards again", "run the same bpe-nbdev shard again"),
        ("the file write_shards.txt holds 'raw=True'", "the file write_shards.txt holds 'raw=True'"),
    ],
)
def test_options_become_flags_and_calls_become_commands(python, shell):
    assert for_the_shell(python, {"raw": "--raw", "errors": "--errors"}) == shell


@pytest.mark.parametrize("seed", range(200))
def test_ids_are_read_in_blocks_as_they_would_be_whole(seed):
    rng = random.Random(seed)
    usual = [str(rng.randrange(10 ** rng.randrange(1, 7))) for _ in range(20)]
    odd = ["007", str(2**32), str(2**64 + 5), "9" * 21, "-3", "1.5", "1e3", "+4", "0x1f", "1,2", "é"]
    words = rng.sample(usual, rng.randrange(20)) + rng.sample(odd, rng.choice([0, 0, 1]))
    rng.shuffle(words)
    data = "".join(word + rng.choice([" ", "\n", "\r\n", "\t", "   ", "\f"]) for word in words).encode()
    data = rng.choice([data, data.rstrip(), b" " + data])
    size = rng.choice([1, 3, 8, 1000])
    rows = _read_ids(data[start : start + size] for start in range(0, len(data), size))
    bad = [place for place, word in enumerate(words) if not re.fullmatch("[0-9]{1,20}", word)]
    if bad:
        with pytest.raises(ValueError, match=re.escape(f"{words[bad[0]]}' at position {bad[0]} is no id")):
            list(rows)
    else:
        assert [int(number) for row in rows for number in row] == list(map(int, words))


def test_a_command_imports_none_of_the_others(tmp_path):
    TOK.save(tmp_path / "tok.bpe")
    code = "import sys; from bpe_nbdev.cli import main; main(['encode', 'tok.bpe']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, input="", text=True).split()
    assert "bpe_nbdev.cli.ids" in modules
    assert not {"bpe_nbdev.cli.data", "bpe_nbdev.formats", "bpe_nbdev.training", "bpe_nbdev.chat"} & set(modules)
