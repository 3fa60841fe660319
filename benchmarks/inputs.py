"""The texts and tokenizers that the benchmarks use, made once and kept in .cache/bench."""

import json
import os
import random
import string
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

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
SPELT_IN_TEXT = ("tekken", "mistral", "gemma")  # the text holds spellings of their special tokens, such as <s>
SEPARATOR = b"<|endoftext|>"
MB = 1_000_000
WORST_CASES = {"letter": "a", "spaces": " ", "digits": string.digits, "random": string.ascii_lowercase}


@dataclass(frozen=True)
class Task:
    """One piece of work, which each contestant does in its own way."""

    kind: str
    text: str = "mixed"
    size: int | None = None  # take only so many bytes from the start
    tokenizer: str = "gpt2"
    vocab_size: int = 0
    threads: int = 1
    warm: bool = False

    @property
    def text_path(self) -> Path:
        return CACHE / "text" / f"{self.text}{f'-{self.size}' if self.size else ''}.txt"

    @property
    def records_path(self) -> Path:
        """The same documents as JSON Lines."""
        return self.text_path.with_suffix(".jsonl")

    @property
    def folder(self) -> Path:
        """Holds the tokenizer in every form: native, Hugging Face, tiktoken and compiled C."""
        return CACHE / self.tokenizer


def derived_text(task: Task) -> bytes:
    if task.text in WORST_CASES:
        return "".join(random.Random(0).choices(WORST_CASES[task.text], k=task.size)).encode()
    if task.text == "accented":
        return Task("").text_path.read_bytes().replace(SEPARATOR, " cafe\u0301".encode() + SEPARATOR)
    if task.text == "tenfold":
        return Task("").text_path.read_bytes() * 10
    return Task("", task.text).text_path.read_bytes()[: task.size].decode(errors="ignore").encode()


def prepare_text(task: Task) -> None:
    if not (CACHE / "text" / "mixed.manifest").exists():
        import make_corpus

        make_corpus.build("mixed", CACHE / "text")
    if not task.text_path.exists():
        task.text_path.write_bytes(derived_text(task))
    if task.kind.endswith("jsonl") and not task.records_path.exists():
        documents = filter(None, task.text_path.read_bytes().split(SEPARATOR))
        with open(task.records_path, "w", encoding="utf-8") as file:
            file.writelines(json.dumps({"text": text.decode()}, ensure_ascii=False) + "\n" for text in documents)


def prepare_tokenizer(task: Task) -> None:
    from bpe_nbdev import Tokenizer, train_bpe

    if task.tokenizer == "gpt2":
        tok = Tokenizer.from_pretrained("openai-community/gpt2")
    elif task.tokenizer in PUBLISHED:
        tok = Tokenizer.load(VOCABULARIES / PUBLISHED[task.tokenizer])
        if task.tokenizer == "qwen":  # as its tokenizer.json has it
            tok = Tokenizer(replace(tok.model, nfc=True))
    elif task.tokenizer == "unsplit":  # trained on text that the benchmark does not then encode
        tok = Tokenizer.from_merges(train_bpe(Task("").text_path.read_bytes()[-MB:], 2048))
    else:  # gigatoken knows cl100k's pattern only in its older form, which is llama3's
        split = "llama3" if task.tokenizer == "cl100k" else None
        tok = Tokenizer.load(RANK_FILES / f"{task.tokenizer}_base.tiktoken", split=split)
    tok.export(task.folder, "hf", overwrite=True)
    tok.export(task.folder, "c", overwrite=True)
    if task.tokenizer == "gpt2":
        tok.export(task.folder / "ranks.tiktoken", "tiktoken", overwrite=True)
    sources = [ROOT / "benchmarks" / "exported.c", "bpe.c"]
    subprocess.run(
        [os.environ.get("CC", "gcc"), "-std=c11", "-O2", "-I.", *sources, "-o", "timed"], cwd=task.folder, check=True
    )
