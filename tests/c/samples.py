"""What the C programs are built from and run on."""

import random
import subprocess
from pathlib import Path

from generators import (
    ADDED,
    NAMED_SPLITS,
    later_models,
    odd_model,
    phrase_model,
    phrase_text,
    random_text,
    trained_model,
)

from bpe_nbdev import Tokenizer

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
TEXT = b"".join(random_text(random.Random(seed), extra=ADDED) for seed in range(40))
TEXT += phrase_text(random.Random(0))


def run(*command, **options):
    return subprocess.run(command, check=True, **options)


def saved_tokenizers(folder):
    """A trained and an odd vocabulary for each split, and those that need version 2, by their files."""
    models = [make(seed, split) for seed, split in enumerate(NAMED_SPLITS) for make in (trained_model, odd_model)]
    models += [*later_models(0).values(), phrase_model(0)]
    tokenizers = {folder / f"{number}.bpe": Tokenizer(model) for number, model in enumerate(models)}
    for path, tok in tokenizers.items():
        tok.save(path)
    return tokenizers
