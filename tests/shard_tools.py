"""What the tests of shards share."""

import json
import random

END = "<|endoftext|>"


def stories(count, seed=0):
    rng = random.Random(seed)
    words = ["the", "cat", "sat", "café", "中文", "😀", "on", "2024", "mat.\n", "dog's"]
    return [f"{number} " + " ".join(rng.choices(words, k=rng.choice([1, 5, 40]))) for number in range(count)]


def write_json_lines(path, texts):
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def contents(folder):
    """Everything in a folder, hidden or not, by name."""
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
