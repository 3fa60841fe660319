"""What seeding the hash tables costs: the exported C on GPT-2, with a constant 0 and with a variable. Best of nine."""

import struct
import subprocess
import tempfile
from pathlib import Path

from contestants import documents
from inputs import ROOT, Task, prepare_tokenizer


def main(folder: Path) -> None:
    prepare_tokenizer(task := Task("encode-documents"))
    (folder / "seed.h").write_text("extern unsigned long long hash_seed;\n#define BPE_HASH_SEED hash_seed\n")
    (folder / "seed.c").write_text("unsigned long long hash_seed = 0x243F6A8885A308D3;\n")
    builds = {"plain": [], "seeded": ["-include", folder / "seed.h", folder / "seed.c"]}
    for name, extra in builds.items():
        sources = [ROOT / "benchmarks" / "exported.c", "bpe.c", *extra]
        subprocess.run(["gcc", "-std=c11", "-O2", "-I.", *sources, "-o", folder / name], cwd=task.folder, check=True)
    frames = b"".join(struct.pack("N", len(text)) + text for text in documents(task))
    best, ids = dict.fromkeys(builds, float("inf")), set()
    for name in [*builds] * 9:
        output = subprocess.check_output([folder / name, task.folder / "tokenizer.bpe"], input=frames)
        best[name] = min(best[name], struct.unpack_from("d", output)[0])
        ids.add(output[8:])
    assert len(ids) == 1, "the seed changed the ids"
    cost = best["seeded"] / best["plain"] - 1
    verdict = "under 3%" + ", MISSED" * (cost >= 0.03)
    print(
        f"{best['plain'] * 1000:.0f} ms plain, {best['seeded'] * 1000:.0f} ms seeded: {cost:+.1%}; required {verdict}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
