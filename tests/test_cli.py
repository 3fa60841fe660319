import json
import os
import random
import select
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from bpe_nbdev import Tokenizer

CLI = [sys.executable, "-m", "bpe_nbdev"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    (folder / "corpus.txt").write_bytes(Path(textwrap.__file__).read_bytes())
    assert run(folder, "train corpus.txt --vocab-size 500 --special <|endoftext|> -o tok.bpe").returncode == 0
    assert run(folder, "export tok.bpe --format c -o c").returncode == 0
    subprocess.run("cc -std=c11 -O2 *.c -o tokenize", shell=True, cwd=folder / "c", check=True)
    return folder


def run(folder, arguments, stdin=b"", program=CLI):
    return subprocess.run([*program, *arguments.split()], cwd=folder, input=stdin, capture_output=True)


TEXTS = [b"", b"\xef\xbb\xbfa\r\n\0\xff<|endoftext|>\n", random.Random(0).randbytes(2_500_000)]


@pytest.mark.parametrize("text", TEXTS, ids=["empty", "odd", "long"])
def test_both_programs_encode_and_decode_exact_bytes(folder, text):
    ids = Tokenizer.load(folder / "tok.bpe").encode(text, allowed_special="all", eos=True)
    for program in CLI, [folder / "c" / "tokenize"]:
        encoded = run(folder, "encode tok.bpe --allow-special --eos", text, program)
        assert (encoded.stdout, encoded.stderr) == (" ".join(map(str, ids)).encode() + b"\n", b"")
        assert run(folder, "decode tok.bpe", encoded.stdout, program).stdout == text + b"<|endoftext|>"


@pytest.mark.parametrize("ids", [b"1 x", b"-1", b"1.0", b"1,2", b"500", b"4294967393", b"9" * 5000])
def test_both_programs_refuse_bad_ids(folder, ids):
    for program in CLI, [folder / "c" / "tokenize"]:
        done = run(folder, "decode tok.bpe", ids, program)
        assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (1, b"", 1)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train absent.txt --vocab-size 300 -o tok.bpe", 1, "absent.txt"),
        ("train - --vocab-size 300 -o tok.bpe", 1, "empty"),
        ("train corpus.txt --vocab-size 100 -o tok.bpe", 1, "at least 256"),
        ("train corpus.txt --vocab-size 300 --split gpt5 -o tok.bpe", 1, "choose one of"),
        ("train corpus.txt --vocab-size 300 -o c", 1, "folder"),
        ("train corpus.txt --vocab-size 300 -o corpus.txt", 1, "not a tokenizer"),
        ("train corpus.txt --vocab-size many -o tok.bpe", 2, "--vocab-size"),
        ("train corpus.txt -o tok.bpe", 2, "--vocab-size"),
        ("encode absent.bpe", 1, "absent.bpe: No such file"),
        ("encode tok.bpe --bos", 1, "no BOS"),
        ("inspect corpus.txt", 1, "no format"),
        ("export tok.bpe --format pap -o x.pap", 1, "a split"),
        ("export tok.bpe --format bpe -o corpus.txt", 1, "--overwrite"),
        ("check tok.bpe corpus.txt --engine rust", 1, "unknown engine"),
        ("trian", 2, "trian"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(folder, arguments, status, message):
    before = [(folder / name).read_bytes() for name in ("tok.bpe", "corpus.txt")]
    done = run(folder, arguments)
    (line,) = done.stderr.decode().splitlines()
    assert (done.returncode, done.stdout) == (status, b"")
    assert line.startswith("error: ") and message in line
    assert [(folder / name).read_bytes() for name in ("tok.bpe", "corpus.txt")] == before


def test_reports(folder):
    facts = json.loads(run(folder, "inspect tok.bpe --json --vocab").stdout)
    assert (facts["vocab_size"], facts["eos_id"], facts["vocab_hex"][97]) == (500, 499, "61")
    assert b"\x1b" not in run(folder, "inspect tok.bpe --vocab").stdout
    done = run(folder, "check tok.bpe corpus.txt --json")
    assert (done.returncode, json.loads(done.stdout)["engines"]["c"]["status"]) == (0, "passed")
    assert b"Merging" in run(folder, "train corpus.txt --vocab-size 400 -o small.bpe --progress").stderr
    done = run(folder, "check small.bpe corpus.txt --exported c")
    assert done.returncode == 1 and b"c: failed" in done.stdout


def test_a_closed_pipe_is_quiet(folder):
    (folder / "long").write_bytes(TEXTS[2])
    with subprocess.Popen([*CLI, "encode", "tok.bpe", "long"], cwd=folder, stdout=-1, stderr=-1) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no device that is always full")
@pytest.mark.parametrize(
    ("arguments", "place"),
    [
        ("encode tok.bpe corpus.txt", ""),
        ("inspect tok.bpe", ""),
        ("export tok.bpe --format bpe -o /dev/full", "/dev/full: "),
    ],
)
def test_a_full_disk_gets_one_line(folder, arguments, place):
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*CLI, *arguments.split()], cwd=folder, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, f"error: {place}No space left on device\n")


def test_a_mistake_leaves_the_caller_s_output_open(folder):
    caller = [sys.executable, "-c", "from bpe_nbdev.cli import main; print(main())"]
    assert run(folder, "train absent.txt --vocab-size 300 -o tok.bpe", program=caller).stdout == b"1\n"


def test_ctrl_c_stops_training_and_keeps_the_old_file(folder):
    (folder / "noise").write_bytes(random.Random(0).randbytes(30_000_000))
    before = (folder / "tok.bpe").read_bytes()
    arguments = ["train", "noise", "--raw", "--split", "none", "--vocab-size", "9000000", "--progress", "-o", "tok.bpe"]
    with subprocess.Popen([*CLI, *arguments], cwd=folder, stderr=subprocess.PIPE) as process:
        shown = b""
        while shown.count(b"Merging") < 2 and select.select([process.stderr], [], [], 60)[0] and process.poll() is None:
            shown += os.read(process.stderr.fileno(), 4096)  # the second drawing of the bar comes from inside C
        process.send_signal(signal.SIGINT)
        shown += process.stderr.read()
    assert process.returncode == 130
    assert b"Traceback" not in shown
    assert (folder / "tok.bpe").read_bytes() == before


@pytest.mark.parametrize("threads", [1, 2])
def test_signals_reach_into_a_long_encoding(threads):
    """A signal's exception must end the C call early: the byte that would fail it at its end is never reached."""
    import threading

    from bpe_nbdev.core.model import build_model
    from bpe_nbdev.engine import HEAP_ONLY, Engine
    from bpe_nbdev.support.parallel import map_in_order

    engine, endings = Engine.of(build_model([b"a", b"aa"], [(0, 0, 1)])), []

    def work(_):
        try:
            engine.encode_many([b"a" * 100_000] * 5000 + [b"?"], flags=HEAP_ONLY)
        except BaseException as error:
            endings.append(type(error).__name__)
            raise

    threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        list(map_in_order(work, range(2), threads))
    assert endings == (["KeyboardInterrupt"] if threads == 1 else ["CancelledError"] * 2)


def test_a_rank_file_is_exported_with_its_pattern_and_needs_a_split_to_come_back(folder):
    printed = run(folder, "export tok.bpe --format tiktoken -o ranks").stdout.decode()
    assert Tokenizer.load(folder / "tok.bpe").to_tiktoken()._pat_str in printed
    assert b"--split NAME" in run(folder, "inspect ranks").stderr
    assert run(folder, "export ranks --split gpt2 --special <s> --format bpe -o back.bpe").returncode == 0
    back = Tokenizer.load(folder / "back.bpe")
    assert (back.model.split, list(back.special_tokens)) == (("gpt2",), ["<s>"])
