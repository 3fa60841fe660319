"""How each library does each kind of task, by its fastest call. Run as a script, it times one, in a fresh process.

A contestant sets up, and returns the call to time with a function that turns its result into comparable bytes.
"""

import hashlib
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

from inputs import SEPARATOR, SPELT_IN_TEXT, Task

Timed = tuple[Callable[[], Any], Callable[[Any], bytes] | None]
GPT2_PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"


def id_bytes(ids: Any) -> bytes:
    import numpy as np

    return np.asarray(ids, np.uint32).tobytes()


def rows_bytes(rows: Any) -> bytes:
    return b"".join(map(id_bytes, rows))


def load(task: Task, name: str) -> Callable[[], Any]:
    """Import a library, and return the call that loads the task's tokenizer in it."""
    path = str(task.folder / "tokenizer.json")
    library = __import__("bpe_nbdev" if name == "ours" else name)
    if name == "tiktoken":
        from tiktoken.load import load_tiktoken_bpe

        os.environ["TIKTOKEN_CACHE_DIR"] = ""
        ranks = str(task.folder / "ranks.tiktoken")
        return lambda: library.Encoding(
            "gpt2", pat_str=GPT2_PATTERN, mergeable_ranks=load_tiktoken_bpe(ranks), special_tokens={}
        )
    return {
        "ours": lambda: library.Tokenizer.load(task.folder / "tokenizer.bpe"),
        "gigatoken": lambda: library.Tokenizer(path),
        "fastokens": lambda: library.Tokenizer.from_file(path),
        "tokenizers": lambda: library.Tokenizer.from_file(path).compile(),
        "splintr": lambda: library.from_json(path),
    }[name]


def train(task: Task, name: str) -> Timed:
    split = task.kind == "train-split"
    if name == "gigabpe":  # it reads line by line, so its merges are not comparable
        import gigabpe

        return lambda: gigabpe.train_bpe([str(task.text_path)], task.vocab_size, pretokenizer="bytelevel"), None
    if name == "rustbpe":
        import rustbpe

        peer, text = rustbpe.Tokenizer(), task.text_path.read_text("utf-8")
        return (
            lambda: peer.train_from_iterator(
                iter([text]), task.vocab_size, pattern=GPT2_PATTERN if split else r"[\s\S]+"
            ),
            lambda _: repr([bytes(token) for token, _ in peer.get_mergeable_ranks()]).encode(),
        )
    import regex

    from bpe_nbdev import Tokenizer

    warnings.filterwarnings("ignore", ".*no pair was left")  # as happens in the worst cases
    if task.kind == "train-pattern":
        steps = "gpt2" if name == "named split" else regex.compile(GPT2_PATTERN + "|x")  # so that it is not recognised
        return lambda: Tokenizer.train(task.text_path, task.vocab_size, split=steps), lambda tok: repr(
            tok.vocab
        ).encode()
    corpus = task.text_path if split else task.text_path.read_text("utf-8")
    return (
        lambda: Tokenizer.train(corpus, task.vocab_size, split="gpt2" if split else "none"),
        lambda tok: repr(tok.vocab).encode(),
    )


def documents(task: Task) -> list[bytes]:
    data = task.text_path.read_bytes()
    return (
        data.split(SEPARATOR) if task.kind == "encode-documents" else [data.replace(SEPARATOR, b"\n" * len(SEPARATOR))]
    )


def encode(task: Task, name: str) -> Timed:
    tok, texts = load(task, name)(), documents(task)
    if name == "ours":
        special = "all" if task.tokenizer in SPELT_IN_TEXT else ()  # as the peers do
        return lambda: tok.encode_batch(texts, allowed_special=special), lambda batch: batch.ids.tobytes()
    if name == "gigatoken":
        import awkward

        return lambda: tok.encode_batch(texts, parallel=task.threads > 1), lambda rows: id_bytes(awkward.flatten(rows))
    strings = [text.decode() for text in texts]
    texts.clear()
    if name == "fastokens":
        return lambda: tok.encode_batch_flat(strings), lambda result: bytes(result[0])
    return lambda: tok.encode_batch(strings, add_special_tokens=False), lambda rows: rows_bytes(row.ids for row in rows)


def encode_short(task: Task, name: str) -> Timed:
    """Fifty passes over a few thousand different texts of 50 bytes."""
    call, text = load(task, name)().encode, documents(task)[0].decode("ascii", "ignore")
    texts = [text[start : start + 50] for start in range(0, len(text), 50)]

    def passes() -> list[list[int]]:
        for text in texts * 49:
            call(text)
        return [call(text) for text in texts]

    return passes, lambda rows: id_bytes(list(chain.from_iterable(rows)))


def decode(task: Task, name: str) -> Timed:
    tok = load(task, name)()
    ids = tok.encode(documents(task)[0].decode())
    ids = ids if isinstance(ids, list) else ids.tolist()
    return (lambda: tok.decode(ids).decode()) if name == "gigatoken" else lambda: tok.decode(ids), str.encode


def load_and_encode(task: Task, name: str) -> Timed:
    loader = load(task, name)
    return lambda: loader().encode("Hello"), id_bytes


def load_json(task: Task, name: str) -> Timed:
    if name != "ours":
        loader = load(task, name)
        return lambda: loader().encode("Hello", add_special_tokens=False).ids, id_bytes
    from bpe_nbdev import Tokenizer

    return lambda: Tokenizer.load(task.folder / "tokenizer.json").encode("Hello"), id_bytes


def stored_ids(out: tempfile.TemporaryDirectory, pattern: str) -> bytes:
    import numpy as np

    return rows_bytes(np.fromfile(path, np.uint16) for path in sorted(Path(out.name).glob(pattern)))


def shard_with_datatrove(task: Task) -> Timed:
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    out, path = tempfile.TemporaryDirectory(), task.records_path
    reader = JsonlReader(str(path.parent), glob_pattern=path.name)
    writer = DocumentTokenizer(out.name, str(task.folder / "tokenizer.json"), eos_token=None, shuffle_documents=False)
    writer.tokenizer.encode("Hello")  # loads it
    return lambda: writer.run(reader.run()), lambda _: stored_ids(out, "*.ds")


def shard(task: Task, name: str) -> Timed:
    """A file to ids. We write them to the disk with checksums, and gigatoken leaves them in memory."""
    if name == "datatrove":
        return shard_with_datatrove(task)
    tok, records = load(task, name)(), task.kind == "shard-jsonl"
    if name == "gigatoken":
        import awkward
        from gigatoken import JsonlFileSource, TextFileSource

        text = TextFileSource([str(task.text_path)], separator=SEPARATOR)
        source = JsonlFileSource([str(task.records_path)]) if records else text
        return lambda: tok.encode_files(source), lambda rows: id_bytes(awkward.flatten(rows))
    from bpe_nbdev import Corpus, write_shards

    out = tempfile.TemporaryDirectory()
    corpus = Corpus(task.records_path) if records else Corpus(task.text_path, separator=SEPARATOR, raw=True)
    return lambda: write_shards(tok, corpus, out.name, eos=False), lambda _: stored_ids(out, "*.bin")


def plain_pass(task: Task) -> Timed:
    import numpy as np

    data = task.text_path.read_bytes()
    return np.frombuffer(data, np.uint64, len(data) // 8).sum, None


def exported_c(task: Task) -> dict[str, Any]:
    frames = b"".join(struct.pack("N", len(text)) + text for text in documents(task))
    output = subprocess.check_output([task.folder / "timed", task.folder / "tokenizer.bpe"], input=frames)
    return {
        "seconds": struct.unpack_from("d", output)[0],
        "megabytes": None,
        "digest": hashlib.sha256(output[8:]).hexdigest(),
    }


KINDS = {
    "train-split": train,
    "train-unsplit": train,
    "encode-documents": encode,
    "encode-text": encode,
    "encode-short": encode_short,
    "decode": decode,
    "load": load_and_encode,
    "load-json": load_json,
    "train-pattern": train,
    "shard": shard,
    "shard-jsonl": shard,
}


def measure(task: Task, name: str) -> dict[str, Any]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: task.threads])
    if name == "exported C":
        return exported_c(task)
    call, as_bytes = plain_pass(task) if name == "plain pass" else KINDS[task.kind](task, name)
    if task.warm:
        call()
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
    return {"seconds": seconds, "megabytes": peak, "digest": as_bytes and hashlib.sha256(as_bytes(result)).hexdigest()}


if __name__ == "__main__":
    print(json.dumps(measure(Task(**json.loads(sys.argv[1])), sys.argv[2])))
