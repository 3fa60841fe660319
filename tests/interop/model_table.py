"""Print the manual's table of models, by loading and exporting each: `python tests/interop/model_table.py`."""

import sys
import warnings
from functools import cache
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from conftest import VOCABULARIES  # noqa: E402

from bpe_nbdev import Tokenizer, crosscheck  # noqa: E402

ENGINES = ["c", "hf", "tiktoken", "llama.cpp", "sentencepiece"]
PLAIN = ["Hello, world!  It's 12345 o'clock.\n\n\tdef f(x): return x**2", " привет, мир", "中文 かな 😀", "a    b\n"]
MODELS = {
    "Llama 2": "ggml-vocab-llama-spm.gguf",
    "Llama 3": "llama3.model",
    "Llama 4": "llama4.model",
    "Mistral 7B": "mistral-v1.model",
    "Mistral Nemo": "tekken.json",
    "Gemma 4": "ggml-vocab-gemma-4.gguf",
    "Phi-3": "ggml-vocab-phi-3.gguf",
    "Qwen": "qwen.tiktoken",
    "Qwen 3.5": "ggml-vocab-qwen35.gguf",
    "DeepSeek V4": "deepseek-v4.json",
    "DeepSeek Coder": "ggml-vocab-deepseek-coder.gguf",
    "Falcon": "ggml-vocab-falcon.gguf",
    "Command R": "ggml-vocab-command-r.gguf",
    "StarCoder 2": "ggml-vocab-starcoder.gguf",
}


@cache
def published(file):
    """A model as it is published. The tests share these, as some take seconds to load."""
    return Tokenizer.load(VOCABULARIES / file)


def table_row(name):
    with warnings.catch_warnings(action="ignore"):
        tok = published(MODELS[name])
        results = crosscheck(tok, PLAIN, ENGINES).engines.values()
    cells = [
        "same ids" if result.ok else "refused" if "refused" in (result.reason or "") else str(result)
        for result in results
    ]
    return f"| {name} | `{MODELS[name]}` | {'no' if tok._engine.needs_python else 'yes'} | {' | '.join(cells)} |"


if __name__ == "__main__":
    print(*map(table_row, MODELS), sep="\n")
