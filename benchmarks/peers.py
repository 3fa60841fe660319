"""How each library loads a tokenizer, and how its ids are read. A peer is imported only when it is used."""

import hashlib
import importlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from inputs import MB, model_folder, tokenizer, unread

from bpe_nbdev import Batch, without_speed_up

ENCODERS = ("gigatoken", "fastokens", "snaptokens", "tokenizers", "splintr")


def load(name: str, model: str) -> Any:
    """A library's tokenizer, newly loaded. Any name that is not a peer's gives ours."""
    if name == "tiktoken":
        return without_speed_up(tokenizer(model).to_tiktoken())
    if name not in ENCODERS:
        return tokenizer(model)
    library, path = importlib.import_module(name), str(model_folder(model) / "tokenizer.json")
    if name == "gigatoken":
        return library.Tokenizer(path)
    if name == "splintr":
        return library.from_json(path)
    loaded = library.Tokenizer.from_file(path)
    return loaded.compile() if name == "tokenizers" else loaded


@cache
def warming_texts() -> list[str]:
    return unread(2000, 2 * MB // 2000)


@cache
def warmed(name: str, model: str) -> Any:
    """The same as in a running server: it has encoded other text."""
    loaded = load(name, model)
    for text in warming_texts():
        loaded.encode(text)
    return loaded


def id_arrays(output: Any) -> Iterable[Any]:
    """The ids in what any library's batch call returns, or in a folder of shards."""
    if isinstance(output, Batch):
        return [output.ids]
    if isinstance(output, Path):
        files = sorted([*output.glob("*.bin"), *output.glob("*.ds")])
        return (np.fromfile(path, np.uint16) for path in files)
    if isinstance(output, tuple):  # a flat buffer, and its offsets
        return [np.frombuffer(output[0], np.uint32)]
    if hasattr(output, "layout"):  # gigatoken's
        return [importlib.import_module("awkward").flatten(output)]
    return (np.from_dlpack(row.ids_dlpack) if hasattr(row, "ids_dlpack") else row for row in output)


def ids_digest(output: Any) -> str:
    digest = hashlib.sha256()
    for ids in id_arrays(output):
        digest.update(np.ascontiguousarray(ids, np.uint32))
    return digest.hexdigest()
