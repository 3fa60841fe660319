"""Extended, pruned and superword tokenizers in transformers, and under real models."""

import random
from pathlib import Path
from pydoc_data.topics import topics

import pytest
import torch
from pages import code, fences, run_shell
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from bpe_nbdev import Tokenizer, compare, evaluate, resize_embeddings

RECIPE = "recipes/adapt_gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENGLISH = list(topics.values())[:20]


def invented_language(seed):
    """Words of Cyrillic syllables, a few of them common and most rare."""
    rng = random.Random(0)
    syllables = [consonant + vowel for consonant in "бвгдзклмнпрстх" for vowel in "аеиоуя"]
    words = ["".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(8000)]
    return " ".join(random.Random(seed).choices(words, [1 / rank for rank in range(1, 8001)], k=40_000))


def exported(tok, folder):
    tok.export(folder, "hf")
    return AutoTokenizer.from_pretrained(folder)


def test_the_recipe_adapts_gpt2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.txt").write_text(invented_language(1), "utf-8")
    Path("held_out.txt").write_text(held_out := invented_language(2), "utf-8")
    page = {}
    exec(code(RECIPE), page)
    old, new = page["old"], page["new"]
    assert new.count(held_out) < old.count(held_out) / 2 and evaluate(new, held_out).unreachable_tokens == 0
    for text in held_out, *ENGLISH:
        assert page["tokenizer"].encode(text) == new.encode(text)
    assert page["model"].config.vocab_size == 54257 and page["tokenizer"].eos_token_id == 50256
    assert page["loss"].isfinite() and page["batch"]["input_ids"].max() > 50256

    (shell,) = fences(RECIPE, "sh")
    Path("adapted").rename("from Python")
    run_shell(shell, tmp_path)
    assert Tokenizer.load("adapted") == Tokenizer.load("from Python")


def test_extended_smollm2_keeps_its_ids_and_template_and_trains(tmp_path):
    original, old = AutoTokenizer.from_pretrained(SMOLLM2), Tokenizer.from_pretrained(SMOLLM2)
    text = invented_language(1)
    new = old.extend(text, old.vocab_size + 500, special_tokens=["<|tool|>"])
    loaded = exported(new, tmp_path)

    assert len(loaded) == len(original) + 500 and original.get_vocab().items() <= loaded.get_vocab().items()
    for role in "bos", "eos", "pad":
        assert getattr(loaded, f"{role}_token_id") == getattr(original, f"{role}_token_id") is not None
    english = ["Hello", "Two rows, 12 words apart"]
    assert dict(loaded(english, padding=True)) == dict(original(english, padding=True))
    chat = [{"role": "user", "content": "What is a token?"}]
    assert loaded.apply_chat_template(chat) == original.apply_chat_template(chat)

    prompt = loaded.apply_chat_template([{"role": "user", "content": text[:60] + "<|tool|>"}], tokenize=False)
    assert loaded.encode(prompt) == new.encode(prompt, allowed_special="all")
    batch = loaded([prompt, text[:20]], padding=True, return_tensors="pt")
    new_ids = batch["input_ids"][batch["input_ids"] >= old.vocab_size].unique()

    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    resize_embeddings(model, old, new)
    table = model.get_input_embeddings().weight
    rows_before, labels = table[new_ids].detach(), batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    loss = model(**batch, labels=labels).loss
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=1e-3).step()
    assert len(new_ids) > 5 and (table[new_ids] != rows_before).any(dim=1).all()
    assert model(**batch, labels=labels).loss < loss


@pytest.mark.parametrize("name", ["openai-community/gpt2", "FacebookAI/roberta-base"])
def test_pruned_tokenizers_load_with_their_special_tokens_moved(name, tmp_path):
    old = Tokenizer.from_pretrained(name)
    new, new_ids = old.prune(ENGLISH, 8000)
    original, loaded = AutoTokenizer.from_pretrained(name), exported(new, tmp_path)
    assert len(loaded) == 8000 and loaded.eos_token_id == new_ids[old.eos_id]
    for text in *ENGLISH, "".join(old.special_tokens):  # every token that these need has stayed
        assert loaded.encode(text) == [new_ids[i] for i in original.encode(text)]


def test_superwords_give_the_same_ids(tmp_path):
    tok = Tokenizer.train(ENGLISH, 2000, superword_after=1200, special_tokens=["<|endoftext|>"])
    loaded = exported(tok, tmp_path)
    for text in *list(topics.values())[15:30], "of the 1234567 in the<|endoftext|>\n\n  ٣½ 😀":
        assert loaded.encode(text) == tok.encode(text, allowed_special="all")


def test_the_recipe_adds_tokens_to_gpt2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code("recipes/new_tokens"), page := {})
    loaded = AutoTokenizer.from_pretrained("with_tokens")
    assert loaded.encode("Hello CRISPR<|tool|>") == [15496, 220, 50257, 50258]
    assert loaded.pad_token_id == page["model"].config.pad_token_id == page["model"].config.vocab_size - 1


def test_the_recipe_prunes_gpt2(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code("recipes/pruning"), page := {})
    assert page["after"] < 1.1 * page["before"] and page["model"].config.eos_token_id == 9999
    tokenizers = {"ours": page["new"], "theirs": AutoTokenizer.from_pretrained("pruned")}
    assert len({row["tokens"] for row in compare(tokenizers, {"a": ENGLISH[0] + "<|endoftext|>"}).rows()}) == 1


@pytest.mark.parametrize("spare_rows", [0, 12])
@pytest.mark.parametrize(("kind", "tied"), [("gpt2", True), ("llama", True), ("llama", False), ("phi", False)])
def test_a_resized_model_scores_the_tokens_that_stay_as_before(tmp_path, kind, tied, spare_rows):
    old = Tokenizer.train(ENGLISH[:3], 500, special_tokens=["<r>"], bos_token="<s>", eos_token="</s>", pad_token="<p>")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    roles = {"bos_token_id": old.bos_id, "eos_token_id": old.eos_id, "pad_token_id": old.pad_id}
    config = AutoConfig.for_model(kind, vocab_size=500 + spare_rows, tie_word_embeddings=tied, **sizes, **roles)
    model = AutoModelForCausalLM.from_config(config).eval()
    model.generation_config.eos_token_id = [old.eos_id, old.token_id("<r>")]
    for weight in model.parameters():
        torch.nn.init.normal_(weight.data)
    pruned, new_ids = old.prune(ENGLISH[:1], 400)
    new = pruned.extend(invented_language(1)[:999], 430).with_renamed_tokens({"<r>": "<turn>"})
    stay = list(new_ids)
    before = model(torch.tensor([stay[-50:]])).logits[0]

    resize_embeddings(model, old, new)
    model.save_pretrained(tmp_path)
    for resized in model, AutoModelForCausalLM.from_pretrained(tmp_path):
        after = resized(torch.tensor([[new_ids[i] for i in stay[-50:]]])).logits[0]
        assert after.shape[1] == 430 and torch.allclose(after[:, :400], before[:, stay], atol=1e-4)
        spelling = old.encode(new.token_bytes(400))
        assert torch.allclose(after[:, 400], before[:, spelling].mean(dim=1), atol=1e-4) and len(spelling) > 1
        assert (resized.config.bos_token_id, resized.config.pad_token_id) == (new.bos_id, new.pad_id)
        assert resized.generation_config.eos_token_id == [new.eos_id, new.token_id("<turn>")]
        assert (resized.get_input_embeddings().weight is resized.get_output_embeddings().weight) == tied
    with pytest.raises(ValueError, match="embeddings for 430 ids"):
        resize_embeddings(model, old, new)
