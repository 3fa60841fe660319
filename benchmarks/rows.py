"""What is measured, against whom, and what is aimed at."""

from dataclasses import dataclass, replace

from inputs import MB, SPELT_IN_TEXT, WORST_CASES, Task


@dataclass(frozen=True)
class Row:
    """Our speed on a task, as a ratio to the best of the peers."""

    name: str
    title: str
    task: Task
    peers: tuple[str, ...]
    required: float
    aim: float
    beside: tuple[str, ...] = ()  # also run and compared for equal output, but outside the ratio


ENCODERS = ("gigatoken", "fastokens", "tokenizers")
TRAIN_UNSPLIT = Task("train-unsplit", size=10 * MB, vocab_size=8192, threads=2)
TRAIN_SPLIT = Task("train-split", vocab_size=32768, threads=2)
UNSPLIT = Task("encode-text", size=MB, tokenizer="unsplit")
DOCUMENTS = Task("encode-documents")
DECODE = Task("decode", size=10 * MB)


def on_threads(name: str, title: str, task: Task, required: float, aim: float, on_two: float = 0) -> list[Row]:
    """Two rows. `on_two` is what two threads require, if that is more; they then aim at half as much again."""
    beside, two = () if task.warm or task.tokenizer in SPELT_IN_TEXT else ("exported C",), replace(task, threads=2)
    peers = ("gigatoken", "tokenizers") if task.tokenizer in ("mistral", "gemma") else ENCODERS
    return [
        Row(f"{name}-1", f"{title}, 1 thread", task, peers, required, aim, beside),
        Row(f"{name}-2", f"{title}, 2 threads", two, peers, on_two or required, 1.5 * on_two or aim),
    ]


ROWS = [
    Row("train-unsplit", "Train unsplit, 10 MB, 8,192 ids", TRAIN_UNSPLIT, ("rustbpe",), 40, 100),
    Row("train-split", "Train GPT-2 split, 32,768 ids, 2 threads", TRAIN_SPLIT, ("gigabpe",), 4.5, 8, ("rustbpe",)),
    Row(
        "train-pattern",
        "Train with a compiled pattern",
        replace(TRAIN_SPLIT, kind="train-pattern"),
        ("named split",),
        0.67,
        0.91,
    ),
    Row(
        "unsplit", "Encode unsplit, 1 MB, 2,048 ids, 1 thread", UNSPLIT, ("tokenizers",), 4, 10, beside=("exported C",)
    ),
    *on_threads("gpt2", "Encode, GPT-2", DOCUMENTS, 1.25, 2, on_two=2),
    *on_threads("english", "Encode English, GPT-2", replace(DOCUMENTS, text="english"), 1.5, 2.5),
    *on_threads("code", "Encode code, GPT-2", replace(DOCUMENTS, text="code"), 1.5, 2.5),
    *on_threads("multilingual", "Encode multilingual, GPT-2", replace(DOCUMENTS, text="multilingual"), 1, 2),
    *on_threads("cl100k", "Encode, cl100k", replace(DOCUMENTS, tokenizer="cl100k"), 1, 2, on_two=2),
    *on_threads("o200k", "Encode, o200k", replace(DOCUMENTS, tokenizer="o200k"), 1, 2, on_two=2),
    *on_threads("deepseek", "Encode, DeepSeek V4", replace(DOCUMENTS, tokenizer="deepseek"), 1.5, 2),
    *on_threads("qwen", "Encode, Qwen with NFC", replace(DOCUMENTS, tokenizer="qwen"), 1.5, 2),
    *on_threads(
        "accent", "Encode, Qwen, accents to compose", replace(DOCUMENTS, text="accented", tokenizer="qwen"), 1, 2
    ),
    *on_threads("tekken", "Encode, Tekken", replace(DOCUMENTS, tokenizer="tekken"), 1.5, 2),
    *on_threads("mistral", "Encode, Mistral 7B", replace(DOCUMENTS, tokenizer="mistral"), 2, 4),
    *on_threads("gemma", "Encode, Gemma 4", replace(DOCUMENTS, tokenizer="gemma"), 2, 4),
    Row("shard", "A text file to shards, 2 threads", Task("shard", threads=2), ("gigatoken",), 1.25, 2),
    Row("shard-jsonl", "JSON Lines to shards, 2 threads", Task("shard-jsonl", threads=2), ("gigatoken",), 1.25, 2),
    Row(
        "datatrove",
        "JSON Lines to shards, 20 MB, 2 threads",
        Task("shard-jsonl", size=20 * MB, threads=2),
        ("datatrove",),
        1.25,
        2,
    ),
    Row("load-json", "Load DeepSeek's tokenizer.json", Task("load-json", tokenizer="deepseek"), ("tokenizers",), 1, 2),
    *on_threads("warm", "Encode again, warm, GPT-2", replace(DOCUMENTS, warm=True), 1, 1.5),
    Row("short", "50 bytes to a list", Task("encode-short", "english", 200_000), ("splintr",), 1, 1.5),
    Row("decode", "Decode a list to str, 10 MB", DECODE, ("tiktoken", "gigatoken"), 1.5, 3),
    Row("load", "Load GPT-2 and encode one word", Task("load"), ("tiktoken",), 3, 10),
    *(
        Row(f"worst-{text}", f"1 MB of {title}", Task("encode-text", text, MB), ("tokenizers",), 1, 3)
        for text, title in zip(WORST_CASES, ["one letter", "spaces", "digits", "random letters"], strict=True)
    ),
]


SCALING = {
    "Encode, 99 MB": (DOCUMENTS, "gigatoken"),
    "Encode, 986 MB": (replace(DOCUMENTS, text="tenfold"), "gigatoken"),
    "Text to shards, 986 MB": (Task("shard", "tenfold"), "gigatoken"),
    "JSON Lines to shards, 986 MB": (Task("shard-jsonl", "tenfold"), "gigatoken"),
    "Train, 99 MB": (TRAIN_SPLIT, "gigabpe"),
}


def tenfold(task: Task, size: int) -> tuple[Task, Task]:
    return replace(task, size=size), replace(task, size=10 * size)


LONG_TEXT, TENTH = Task("encode-text"), 9_800_000
GROWTH = {
    "Train unsplit, 1 to 10 MB": tenfold(TRAIN_UNSPLIT, MB),
    "Train GPT-2 split, 9.8 to 98 MB": tenfold(TRAIN_SPLIT, TENTH),
    "Encode unsplit, 1 to 10 MB": tenfold(UNSPLIT, MB),
    "Encode GPT-2, 9.8 to 98 MB": tenfold(LONG_TEXT, TENTH),
    "Decode, 9.8 to 98 MB": tenfold(DECODE, TENTH),
    **{f"Encode worst case '{text}', 1 to 10 MB": tenfold(replace(LONG_TEXT, text=text), MB) for text in WORST_CASES},
    **{
        f"Train worst case '{text}', 1 to 10 MB": tenfold(replace(TRAIN_UNSPLIT, text=text), MB) for text in WORST_CASES
    },
    "Encode one long text, GPT-2, 1 to 2 threads": (LONG_TEXT, replace(LONG_TEXT, threads=2)),
    "Encode one long text, unsplit, 1 to 2 threads": tuple(replace(UNSPLIT, size=None, threads=n) for n in (1, 2)),
}
