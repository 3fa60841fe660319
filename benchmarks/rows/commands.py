"""Each command, start-up and all, against a script: with a peer if one can do the job, or else with this library."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from inputs import MB, conversation, in_batches, model_folder, one_text, scratch, tokenizer, written
from timing import Race

from bpe_nbdev import Tokenizer, write_shards
from rows import row

Output = tuple[bytes, Path]  # what a program printed, and the `out` of its folder
on_text = partial(row, small=2000, large=5 * MB, rounds=3)
on_model = partial(row, small="small", large="qwen", rounds=3)
NEAR_THE_SCRIPT = 0.5  # a command also imports its parser, and reports


def python(*arguments: Any) -> Callable[[None], Output]:
    def run(_: None) -> Output:
        folder = scratch()
        done = subprocess.run([sys.executable, *map(str, arguments)], cwd=folder, capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        return done.stdout, folder / "out"

    return run


def printed(output: Output) -> bytes:
    return output[0].strip()


def file_written(output: Output) -> bytes:
    return output[1].read_bytes()


def bpe(model: str = "gpt2") -> str:
    return str(model_folder(model) / "tokenizer.bpe")


def peer_script(name: str, path: Path, code: str) -> Callable[[None], Output]:
    """A script in which `tok` is a peer's tokenizer."""
    loading = {
        "gigatoken": f"Tokenizer({str(path)!r})",
        "tokenizers": f"Tokenizer.from_file({str(path)!r}).compile()",
        "fastokens": f"Tokenizer.from_file({str(path)!r})",
    }
    return python("-c", f"import sys, {name}; tok = {name}.{loading[name]}; {code}")


def against_peers(arguments: list[Any], scripts: dict[str, str], summary: Any, model: str = "gpt2") -> Race:
    path = model_folder(model) / "tokenizer.json"
    peers = {name: peer_script(name, path, code) for name, code in scripts.items()}
    return Race(python("-m", "bpe_nbdev", *arguments), lambda: [None], peers, summary=summary)


def against_script(arguments: list[Any], code: str, summary: Any = None, model: str = "gpt2") -> Race:
    """In the script, `b` is this library and `tok` the model."""
    script = python("-c", f"import bpe_nbdev as b; tok = b.Tokenizer.load({bpe(model)!r}); {code}")
    baselines = {"a script with the same call": script}
    return Race(python("-m", "bpe_nbdev", *arguments), lambda: [None], baselines=baselines, summary=summary)


def text_of(size: int) -> tuple[Path, str, str]:
    """A file, with the code that reads it as a text and as a corpus."""
    path = written(re.sub(r"\r\n?", "\n", one_text(size)))  # or the two would be read with different line ends
    return path, f"open({str(path)!r}, newline='').read()", f"b.Corpus({str(path)!r})"


@row("Start Python, and import {}", small="Tokenizer", required=1 / 1.4, rounds=9)
def start_import(name: str) -> Race:
    baselines = {"importing NumPy": python("-c", "import numpy")}
    return Race(python("-c", f"from bpe_nbdev import {name}"), lambda: [None], baselines=baselines, summary=None)


@row("Start Python, load the `tokenizer.json` of {}, and encode", large=["qwen", "gemma"], rounds=3)
def start_and_load(model: str) -> Race:
    path = model_folder(model) / "tokenizer.json"
    peers = {
        "tokenizers": peer_script("tokenizers", path, "print(tok.encode('Hello').ids[-1])"),
        "gigatoken": peer_script("gigatoken", path, "print(tok.encode('Hello')[-1])"),
    }
    script = f"from bpe_nbdev import Tokenizer; print(Tokenizer.load({str(path)!r}).encode('Hello')[-1])"
    return Race(python("-c", script), lambda: [None], peers, summary=printed)


@on_text("`bpe-nbdev train`, {} bytes", "command:train")
def cli_train(size: int) -> Race:
    (path, *_), ids = text_of(size), 300 if size < MB else 8192
    code = f"gigabpe.train_bpe([{str(path)!r}], {ids}, pretokenizer='bytelevel')"
    return Race(
        python("-m", "bpe_nbdev", "train", path, "--vocab-size", ids, "--split", "gpt2", "-o", "out"),
        lambda: [None],
        peers={"gigabpe": python("-c", f"import gigabpe, json; json.dump({code}, open('out', 'w'))")},
        summary=None,
    )


@on_text("`bpe-nbdev encode`, {} bytes", "command:encode")
def cli_encode(size: int) -> Race:
    path, text, _ = text_of(size)
    code = f"print(' '.join(map(str, tok.encode({text}).ids)))"
    return against_peers(["encode", bpe(), path], {"tokenizers": code, "fastokens": code}, printed)


@on_text("`bpe-nbdev decode`, to {} bytes", "command:decode")
def cli_decode(size: int) -> Race:
    path = written(" ".join(map(str, tokenizer("gpt2").encode(one_text(size)))))
    code = f"sys.stdout.buffer.write(tok.decode(list(map(int, open({str(path)!r}).read().split()))).encode())"
    return against_peers(["decode", bpe(), path], {"tokenizers": code}, lambda output: output[0])


@on_text("`bpe-nbdev tokens`, {} bytes", "command:tokens")
def cli_tokens(size: int) -> Race:
    path, text, _ = text_of(size)
    code = f"""print('{{"tokens": %d}}' % len(tok.encode({text})))"""
    scripts = dict.fromkeys(["tokenizers", "gigatoken", "fastokens"], code)
    return against_peers(["tokens", bpe(), path, "--json"], scripts, lambda output: json.loads(output[0])["tokens"])


@on_text("`bpe-nbdev shard`, {} bytes", "command:shard")
def cli_shard(size: int) -> Race:
    path, text, _ = text_of(size)
    code = f"import os; os.mkdir('out'); tok.encode({text}).astype('uint16').tofile('out/train_000000.bin')"
    arguments = ["shard", bpe(), path, "--no-eos", "-o", "out"]
    return against_peers(arguments, {"gigatoken": code}, lambda output: (output[1] / "train_000000.bin").read_bytes())


@on_model("`bpe-nbdev lookup`, {}", "command:lookup")
def cli_lookup(model: str) -> Race:
    scripts = {"tokenizers": "print(tok.token_to_id('in'))"}
    return against_peers(["lookup", bpe(model), "in"], scripts, lambda output: printed(output).split()[0], model)


on_text = partial(on_text, required=NEAR_THE_SCRIPT)
on_model = partial(on_model, required=NEAR_THE_SCRIPT)


@on_text("`bpe-nbdev count`, {} bytes", "command:count")
def cli_count(size: int) -> Race:
    path, _, corpus = text_of(size)
    return against_script(
        ["count", path, "-o", "out"], f"b.PieceCounts.from_corpus({corpus}).save('out')", file_written
    )


@on_text("`bpe-nbdev extend`, {} bytes", "command:extend")
def cli_extend(size: int) -> Race:
    path, _, corpus = text_of(size)
    arguments = ["extend", bpe(), path, "--vocab-size", 50_300, "-o", "out"]
    return against_script(arguments, f"tok.extend({corpus}, 50_300).save('out')", file_written)


@on_text("`bpe-nbdev prune`, {} bytes", "command:prune")
def cli_prune(size: int) -> Race:
    path, _, corpus = text_of(size)
    arguments = ["prune", bpe(), path, "--vocab-size", 16_384, "-o", "out"]
    return against_script(arguments, f"tok.prune({corpus}, 16_384)[0].save('out')", file_written)


@on_text("`bpe-nbdev compare`, {} bytes", "command:compare")
def cli_compare(size: int) -> Race:
    path, _, corpus = text_of(size)
    return against_script(["compare", bpe(), path], f"print(b.evaluate(tok, {corpus}))")


@on_text("`bpe-nbdev audit`, {} bytes", "command:audit")
def cli_audit(size: int) -> Race:
    path, _, corpus = text_of(size)
    return against_script(["audit", bpe(), path], f"print(b.evaluate(tok, {corpus}))")


@on_text("`bpe-nbdev check` with tiktoken, {} bytes", "command:check", large=MB)
def cli_check(size: int) -> Race:
    path, text, _ = text_of(size)
    code = f"assert b.crosscheck(tok, [{text}], ['tiktoken'])"
    return against_script(["check", bpe("small"), path, "--engine", "tiktoken"], code, model="small")


@on_text("`bpe-nbdev chunks`, {} bytes", "command:chunks")
def cli_chunks(size: int) -> Race:
    path, text, _ = text_of(size)
    code = f"import json\nfor chunk in tok.chunks({text}, 512): print(json.dumps({{'text': chunk.text}}))"
    return against_script(
        ["chunks", bpe(), path, "--max-tokens", 512],
        code,
        lambda output: [json.loads(line)["text"] for line in output[0].splitlines()],
    )


@on_text("`bpe-nbdev show`, {} bytes", "command:show", small=60, large=20_000)
def cli_show(size: int) -> Race:
    _, text, _ = text_of(size)
    return against_script(["show", bpe(), "--", one_text(size)], f"print(tok.show({text}))")


@on_text("`bpe-nbdev chat`, {} conversations", "command:chat", small=1, large=1000)
def cli_chat(count: int) -> Race:
    chats = in_batches(conversation(4 * count), 4)
    path = written("".join(json.dumps({"messages": chat}) + "\n" for chat in chats), "chats.jsonl")
    model = str(scratch() / "chat.bpe")
    tokenizer("gpt2").with_chat_template("chatml").save(model)
    code = (
        f"import json; tok = b.Tokenizer.load({model!r})\n"
        f"for line in open({str(path)!r}): print(tok.encode_chat(json.loads(line)['messages']))"
    )
    return against_script(["chat", model, path], code, model="small")


def shards_of(size: int) -> Path:
    out = scratch()
    write_shards(tokenizer("gpt2"), [one_text(size)], out, progress=False)
    return out


@on_text("`bpe-nbdev peek`, shards of {} bytes", "command:peek")
def cli_peek(size: int) -> Race:
    folder = shards_of(size)
    code = f"print(tok.show(b.TokenDataset({str(folder)!r}, 64)[0][0]))"
    return against_script(["peek", folder, "--tokenizer", bpe()], code)


@on_text("`bpe-nbdev mix`, shards of {} bytes", "command:mix")
def cli_mix(size: int) -> Race:
    folders = [str(shards_of(size)), str(shards_of(size // 2))]
    code = f"print(b.TokenDataset.mix([b.TokenDataset(folder, 64) for folder in {folders}], [1, 2]).repeats)"
    return against_script(["mix", *folders, "--sequence-length", 64, "--weight", 1, "--weight", 2], code, model="small")


@on_model("`bpe-nbdev export`, {}", "command:export")
def cli_export(model: str) -> Race:
    arguments = ["export", bpe(model), "--format", "hf", "-o", "out"]
    return against_script(
        arguments, "tok.export('out', 'hf')", lambda output: (output[1] / "tokenizer.json").read_bytes(), model
    )


@on_model("`bpe-nbdev inspect`, {}", "command:inspect")
def cli_inspect(model: str) -> Race:
    return against_script(["inspect", bpe(model)], "print(tok, tok.fingerprint, tok.ids_fingerprint)", model=model)


@on_model("`bpe-nbdev truncate`, {}", "command:truncate")
def cli_truncate(model: str) -> Race:
    size = Tokenizer.load(bpe(model)).vocab_size // 2
    arguments = ["truncate", bpe(model), "--vocab-size", size, "-o", "out"]
    return against_script(arguments, f"tok.truncate({size})[0].save('out')", file_written, model)


@on_model("`bpe-nbdev edit`, {}", "command:edit")
def cli_edit(model: str) -> Race:
    arguments = ["edit", bpe(model), "--special", "<|new|>", "-o", "out"]
    return against_script(arguments, "tok.with_special_tokens(['<|new|>']).save('out')", file_written, model)


@on_model("`bpe-nbdev same`, {}", "command:same")
def cli_same(model: str) -> Race:
    code = f"assert tok.same_ids(b.Tokenizer.load({bpe(model)!r}))"
    return against_script(["same", bpe(model), bpe(model)], code, model=model)
