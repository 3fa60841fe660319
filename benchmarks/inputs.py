"""The texts and tokenizers of the benchmark. What is slow to make is kept in .cache/bench."""

import json
import mmap
import os
import random
import string
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

import make_corpus

from bpe_nbdev import Tokenizer, train_bpe

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache" / "bench"
RANK_FILES = ROOT.parent / "shared" / "data" / "openai-ranks"
VOCABULARIES = ROOT / ".cache" / "vocabularies"
PUBLISHED = {
    "deepseek": "deepseek-v4.json",
    "qwen": "qwen.tiktoken",
    "tekken": "tekken.json",
    "mistral": "mistral-v1.model",
    "gemma": "ggml-vocab-gemma-4.gguf",
}
END = make_corpus.SEPARATOR
MB = 1_000_000
WORST_CASES = {"letter": "a", "spaces": " ", "digits": string.digits, "random": string.ascii_lowercase}
QUICK_BYTES = 2 * MB


@dataclass
class Settings:
    """What run.py was asked for."""

    held_out: bool = False
    quick: bool = False
    scratch: str | None = None  # a folder that lasts for one row


settings = Settings()


class Unavailable(Exception):
    """A row's input is not on this machine."""


def cores() -> int:
    return len(os.sched_getaffinity(0))


def scratch() -> Path:
    """A new folder, which is deleted after the row."""
    return Path(tempfile.mkdtemp(dir=settings.scratch))


def written(text: str, name: str = "text.txt") -> Path:
    path = scratch() / name
    path.write_bytes(text.encode())
    return path


def whole_file(name: str, held_out: bool) -> Path:
    text = "large" if name == "large" else "held-out" if held_out else "mixed"
    if not (CACHE / "text" / f"{text}.manifest").exists():
        make_corpus.build(text, CACHE / "text")
    if text == "held-out":
        name = "held-out" if name == "mixed" else f"held-out-{name}"
    return CACHE / "text" / f"{name}.txt"


def start_of(path: Path, size: int) -> str:
    with path.open("rb") as file:
        return file.read(size).decode(errors="ignore")


def text_file(source: str | int) -> Path:
    """A file of documents: "mixed", one of its parts, "large", "start" (of that), or so many bytes of "mixed"."""
    name, size = source, None
    if isinstance(source, int):
        name, size = "mixed", source
    elif source == "start":
        name, size = "large", 100 * MB
    if settings.quick:
        size = min(size or QUICK_BYTES, QUICK_BYTES)
    path = whole_file(name, settings.held_out)
    return written(start_of(path, size)) if size else path


def documents(path: Path) -> list[str]:
    """Read them one at a time, so as to leave no freed memory for a contestant to use unseen."""
    found, start = [], 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        while (end := data.find(END.encode(), start)) >= 0:
            found.append(data[start:end].decode())
            start = end + len(END)
        return [*found, data[start:].decode()]


def one_text(source: str | int) -> str:
    return "\n".join(documents(text_file(source)))


def records_file(texts: list[str]) -> Path:
    return written("".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts), "records.jsonl")


def worst_case(name: str, size: int) -> str:
    """A text with nowhere to split."""
    letters = WORST_CASES[name]
    table = bytes(ord(letters[byte % len(letters)]) for byte in range(256))
    return random.Random(0).randbytes(min(size, QUICK_BYTES) if settings.quick else size).translate(table).decode()


@cache
def document_stream(name: str) -> Iterator[str]:
    texts = documents(whole_file(name, settings.held_out))
    while True:
        yield from texts


def unread(size: int, count: int = 1, name: str = "mixed") -> list[str]:
    """So many texts of `size` characters, in a random order, from where this process has not read yet."""
    parts, length = [], 0
    while length < size * count:
        parts.append(next(document_stream(name)))
        length += len(parts[-1])
    text = "\n".join(parts)
    texts = [text[start : start + size] for start in range(0, size * count, size)]
    random.Random(0).shuffle(texts)
    return texts


def a_round(size: int, characters: int = 200_000, name: str = "mixed") -> list[str]:
    """Unread texts of `size` characters, about `characters` in all."""
    return unread(size, max(characters // size, 1), name)


def in_batches(items: list, size: int) -> list[list]:
    stream = iter(items)
    return [list(islice(stream, size)) for _ in range(len(items) // size)]


def conversation(turns: int, size: int = 100) -> list[dict[str, str]]:
    said = unread(size, turns, "english")
    return [{"role": ("user", "assistant")[n % 2], "content": text.strip() or "Hi"} for n, text in enumerate(said)]


def make_tokenizer(model: str) -> Tokenizer:
    if model == "gpt2":
        return Tokenizer.from_pretrained("openai-community/gpt2")
    if model == "qwen":  # with NFC, as its tokenizer.json has it
        return Tokenizer(replace(Tokenizer.load(VOCABULARIES / PUBLISHED[model]).model, nfc=True))
    if model in PUBLISHED:
        return Tokenizer.load(VOCABULARIES / PUBLISHED[model])
    if model in ("cl100k", "o200k"):
        if not RANK_FILES.is_dir():
            raise Unavailable("OpenAI's rank files are not in ../shared/data/openai-ranks")
        split = "llama3" if model == "cl100k" else None  # gigatoken knows cl100k's pattern only in this older form
        return Tokenizer.load(RANK_FILES / f"{model}_base.tiktoken", split=split)
    own_text = whole_file("mixed", held_out=False).read_bytes()[-MB:]
    if model == "unsplit":
        return Tokenizer.from_merges(train_bpe(own_text, 2048))
    return Tokenizer.train([own_text], 1000, split="gpt2", special_tokens=[END])


def model_folder(model: str) -> Path:
    """A folder with the model's tokenizer.bpe and tokenizer.json."""
    folder = CACHE / model
    if not (folder / "tokenizer.bpe").exists():
        tok = make_tokenizer(model)
        tok.export(folder, "hf", overwrite=True)
        tok.save(folder / "tokenizer.bpe")
    return folder


def tokenizer(model: str) -> Tokenizer:
    """Ours, newly loaded."""
    return Tokenizer.load(model_folder(model) / "tokenizer.bpe")
