"""Published vocabularies, each loaded here and by its own library from the same files."""

from unittest import mock

import tiktoken
import tokenizers
from huggingface_hub import hf_hub_download
from tiktoken.load import load_tiktoken_bpe
from tiktoken_ext import openai_public

from bpe_nbdev import Tokenizer

MODELS = ["openai-community/gpt2", "FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"]
RANK_FILES = ["r50k_base", "cl100k_base", "o200k_base"]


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
