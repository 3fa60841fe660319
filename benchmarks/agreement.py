"""Do three models and three rank files give their own library's ids on every document of the benchmark text?

Usage: python benchmarks/agreement.py FOLDER
OpenAI's rank files are read from ../shared/data/openai-ranks, or else fetched by tiktoken's own means.
"""

import sys
import tempfile
from base64 import b64encode
from pathlib import Path
from unittest import mock

import tiktoken
import tokenizers
from huggingface_hub import hf_hub_download
from tiktoken.load import load_tiktoken_bpe
from tiktoken_ext import openai_public

from bpe_nbdev import Tokenizer

MODELS = ["openai-community/gpt2", "FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"]
RANK_FILES = ["r50k_base", "cl100k_base", "o200k_base"]
RANKS_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "openai-ranks"
TEXTS = ["english", "code", "multilingual"]  # mixed.txt holds the same documents again


def hub_pair(name):
    """Our tokenizer for a model, and its own library's way to encode a list of texts."""
    theirs = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    theirs = theirs.compile() if hasattr(theirs, "compile") else theirs  # version 1.0 has this further step
    return Tokenizer.from_pretrained(name), lambda texts: [
        row.ids for row in theirs.encode_batch(texts, add_special_tokens=False)
    ]


def rank_pair(path):
    """The same for a rank file. The pattern and the special tokens come from tiktoken's source, not from ours."""

    def load_here(url, expected_hash):
        return load_tiktoken_bpe(str(path), expected_hash)

    with mock.patch.object(openai_public, "load_tiktoken_bpe", load_here):
        theirs = tiktoken.Encoding(**getattr(openai_public, path.stem)())
    return Tokenizer.load(path), lambda texts: [theirs.encode(text, allowed_special="all") for text in texts]


def rank_file(name, scratch):
    if (path := RANKS_FOLDER / f"{name}.tiktoken").exists():
        return path
    encoding, path = tiktoken.get_encoding(name), Path(scratch, path.name)
    ranks = sorted((encoding.encode_single_token(token), token) for token in encoding.token_byte_values())
    path.write_bytes(b"".join(b"%b %d\n" % (b64encode(token), rank) for rank, token in ranks))
    return path


def compare(tok, theirs, documents):
    """How many ids there are, and how many documents differ."""
    count = differing = 0
    for start in range(0, len(documents), 200):
        batch = documents[start : start + 200]
        ours = tok.encode_batch(batch, allowed_special="all", drop_missing=True)  # Hugging Face drops them unasked
        count += len(ours.ids)
        differing += sum(a != b for a, b in zip(ours.tolist(), theirs(batch), strict=True))
    return count, differing


def main(folder):
    texts = (Path(folder, f"{name}.txt").read_bytes().decode() for name in TEXTS)
    documents = [document for text in texts for document in text.split("<|endoftext|>") if document]
    print(f"{len(documents):,} documents, {sum(len(document.encode()) for document in documents):,} bytes\n")
    print("| Vocabulary | Its library | Ids | Documents that differ |\n|---|---|--:|--:|")
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for name in MODELS + RANK_FILES:
            library = tokenizers if name in MODELS else tiktoken
            pair = hub_pair(name) if name in MODELS else rank_pair(rank_file(name, scratch))
            count, differing = compare(*pair, documents)
            print(f"| {name} | {library.__name__} {library.__version__} | {count:,} | {differing:,} |", flush=True)
            failures += differing
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
