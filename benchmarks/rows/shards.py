"""Files to ids. We write, sync and checksum shards, as datatrove writes its own; gigatoken leaves the ids in memory."""

import importlib
from pathlib import Path
from typing import Any

from inputs import END, MB, cores, documents, model_folder, records_file, scratch, text_file, tokenizer
from peers import ids_digest
from timing import Race

from bpe_nbdev import Corpus, Tokenizer, write_shards
from rows import row
from rows.encoding import cold


def to_shards(tok: Tokenizer, path: Path) -> Path:
    out = scratch()
    # gigatoken takes a text file's exact bytes, with its few Windows line ends, and `raw` does the same.
    corpus = Corpus(path) if path.suffix == ".jsonl" else Corpus(path, separator=END, raw=True)
    write_shards(tok, corpus, out, eos=False, progress=False)
    return out


def with_gigatoken(tok: Any, path: Path) -> Any:
    library = importlib.import_module("gigatoken")
    if path.suffix == ".jsonl":
        source = library.JsonlFileSource([str(path)])
    else:
        source = library.TextFileSource([str(path)], separator=END.encode())
    return tok.encode_files(source, parallel=cores() > 1)


def against_gigatoken(path: Path) -> Race:
    peers = {"gigatoken": with_gigatoken}
    return Race(to_shards, lambda: [path], peers, setup=cold("gpt2"), apart=True, summary=ids_digest)


@row("Write {} to shards", "write_shards", large="large", required=1.5, aim=2, rounds=3)
@row("Write {} to shards", "write_shards", large="mixed", required=1.25, aim=2)
@row("Write {} bytes to shards", "write_shards", small=100_000, required=None)
def shard(source: str | int) -> Race:
    return against_gigatoken(text_file(source))


@row("Write {} to shards, from JSON Lines", large="mixed", required=1.25, aim=2)
def shard_records(source: str) -> Race:
    return against_gigatoken(records_file(documents(text_file(source))))


def datatrove_writer() -> tuple[Any, Path]:
    from datatrove.pipeline.tokens import DocumentTokenizer
    from loguru import logger

    logger.remove()
    out, path = scratch(), model_folder("gpt2") / "tokenizer.json"
    writer = DocumentTokenizer(str(out), str(path), eos_token=None, shuffle_documents=False)
    writer.tokenizer.encode("Hello")  # loads it
    return writer, out


def with_datatrove(prepared: tuple[Any, Path], path: Path) -> Path:
    from datatrove.pipeline.readers import JsonlReader

    writer, out = prepared
    writer.run(JsonlReader(str(path.parent)).run())
    return out


@row("Write {} bytes to shards, from JSON Lines", large=10 * MB, required=1.25, aim=2, rounds=1, environment="interop")
def shard_datatrove(size: int) -> Race:
    path = records_file([text for text in documents(text_file(size)) if text])
    return Race(
        to_shards,
        lambda: [path],
        peers={"datatrove": with_datatrove},
        setup=lambda name: datatrove_writer() if name == "datatrove" else tokenizer("gpt2"),
        apart=True,
        summary=ids_digest,
    )
