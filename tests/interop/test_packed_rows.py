"""Packed examples never attend to each other: each way of training keeps them apart, or fails."""

import datasets
import pytest
import torch
import transformers
from torch.utils.data import DataLoader
from transformers import AutoConfig, AutoModelForCausalLM, Trainer, TrainingArguments

from bpe_nbdev import Tokenizer, pack

SMALL = {"vocab_size": 300, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
GATED = SMALL | {"intermediate_size": 32, "num_key_value_heads": 2, "initializer_range": 0.3}
LINEAR = {f"linear_{name}": 2 for name in ("num_key_heads", "num_value_heads")} | {"head_dim": 16}
MODELS = {
    "llama": GATED,
    "gpt2": SMALL | {"initializer_range": 0.3, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
    "bloom": SMALL | {"initializer_range": 0.3},
    "lfm2": GATED | {"layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": GATED | LINEAR | {"layer_types": ["linear_attention", "full_attention"]},
}
EXAMPLES = [list(range(10 * number, 10 * number + length)) for number, length in enumerate([9, 7, 6, 5, 4, 3, 2], 1)]
ROWS = pack(EXAMPLES, 20, pad_id=0)


def model_of(kind, **options):
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **MODELS[kind]), **options)


def loss_apart(model):
    with torch.no_grad():
        losses = [model(torch.tensor([ids]), labels=torch.tensor([ids])).loss * (len(ids) - 1) for ids in EXAMPLES]
    return sum(losses).item() / sum(len(ids) - 1 for ids in EXAMPLES)


def first_loss_in_trainer(model, folder, **options):
    arguments = TrainingArguments(
        folder, max_steps=1, per_device_train_batch_size=len(ROWS), save_strategy="no", report_to=[], use_cpu=True
    )
    return Trainer(model, arguments, train_dataset=ROWS, **options).train().training_loss


@pytest.mark.parametrize("kind", MODELS)
def test_with_the_collator_the_loss_is_that_of_the_examples_apart(kind, tmp_path):
    model = model_of(kind)
    collator, expected = ROWS.collator(model), pytest.approx(loss_apart(model), rel=1e-5)
    assert model.training and ("in rows" in repr(collator)) == (kind in ("llama", "gpt2"))
    (batch,) = DataLoader(ROWS, len(ROWS), collate_fn=collator, num_workers=1)
    assert model(**batch).loss.item() == expected
    tokenizer = Tokenizer.train("abab", 258, pad_token="<pad>").to_transformers()
    assert first_loss_in_trainer(model, tmp_path, data_collator=collator, processing_class=tokenizer) == expected


@pytest.mark.parametrize("kind", MODELS)
def test_without_it_every_way_fails(kind, tmp_path):
    model, tokenizer = model_of(kind), Tokenizer.train("abab", 258, pad_token="<pad>").to_transformers()
    for way in (
        lambda: first_loss_in_trainer(model, tmp_path),
        lambda: first_loss_in_trainer(model, tmp_path, processing_class=tokenizer),
        lambda: model(**next(iter(DataLoader(ROWS, 2, num_workers=1)))),
        lambda: model(**transformers.default_data_collator(list(ROWS))),
        lambda: model.forward(**{name: torch.tensor(values)[None] for name, values in ROWS[0].items()}),
    ):
        with pytest.raises(ValueError, match="collator"):
            way()


def test_a_copy_in_a_dataset_is_refused_unless_its_keys_are_made_plain(tmp_path):
    for way in (
        lambda: datasets.Dataset.from_list(ROWS),
        lambda: datasets.Dataset.from_list(list(ROWS)),
        lambda: datasets.Dataset.from_list([dict(row) for row in ROWS]),
        lambda: datasets.Dataset.from_dict({name: [row[name] for row in ROWS] for name in ROWS[0]}),
    ):
        with pytest.raises(ValueError, match="collator"):
            way()
    with pytest.raises(datasets.exceptions.DatasetGenerationError) as failure:
        datasets.Dataset.from_generator(lambda: map(dict, ROWS), cache_dir=str(tmp_path))
    assert "collator" in str(failure.value.__cause__)
    copy = datasets.Dataset.from_list([{str(name): values for name, values in row.items()} for row in ROWS])
    model = model_of("llama")
    assert model(**ROWS.collator(model)(list(copy))).loss.item() == pytest.approx(loss_apart(model), rel=1e-5)


def test_attention_that_goes_by_bounds_gets_one_row():
    """A stand-in for flash attention, which needs a GPU: it takes no mask, and knows examples only by their bounds."""

    def by_bounds(module, query, key, value, mask, cu_seq_lens_q=None, **_):
        places = torch.arange(query.shape[2])
        example = places * 0 if cu_seq_lens_q is None else torch.bucketize(places, cu_seq_lens_q, right=True)
        allowed = (example[:, None] == example) & (places[:, None] >= places)
        return torch.nn.functional.scaled_dot_product_attention(query, key, value, allowed).transpose(1, 2), None

    transformers.AttentionInterface.register("by_bounds", by_bounds)
    model = model_of("llama", attn_implementation="by_bounds")
    batch = ROWS.collator(model)(list(ROWS))
    assert batch["input_ids"].shape == (1, 20 * len(ROWS))
    assert model(**batch).loss.item() == pytest.approx(loss_apart(model), rel=1e-5)
