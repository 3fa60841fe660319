import random
from dataclasses import replace

import pytest
import regex
from generators import ADDED, NAMED_SPLITS, UNSTABLE, later_models, odd_model, random_text, trained_model, valid_texts

from bpe_nbdev import Tokenizer, reference
from bpe_nbdev.core.dropout import coin_flips, merge_with_dropout, scrambled
from bpe_nbdev.core.pipeline import pieces_of
from bpe_nbdev.engine.batch import Batch
from bpe_nbdev.engine.encoder import BpeEncoder
from bpe_nbdev.engine.encoding import choose


def plain_dropout(model, text, probability, seed):
    plain, flips, ids = reference.PlainTokenizer(model), coin_flips(probability, scrambled(seed)), []
    joined = {(plain.tokens[left][-1], plain.tokens[right][0]) for left, right in plain.rules}
    for piece in pieces_of(text, model) if text else []:
        piece, start = bytes(byte for byte in piece if plain.byte_ids[byte] < model.vocab_size), 0
        for end in range(1, len(piece) + 1):
            if end == len(piece) or (len(piece) > 64 and tuple(piece[end - 1 : end + 1]) not in joined):
                ids += merge_with_dropout([plain.byte_ids[byte] for byte in piece[start:end]], plain.rules, flips)
                start = end
    return ids


@pytest.mark.parametrize("split", NAMED_SPLITS)
def test_the_engine_equals_the_plain_version(split):
    rng = random.Random(0)
    for seed in range(15):
        model, text, probability = replace(odd_model(seed, split), added=()), random_text(rng, 40), rng.random()
        ids = Tokenizer(model).encode(text, dropout=probability, seed=seed, drop_missing=True)
        assert ids == plain_dropout(model, text, probability, seed)


@pytest.mark.parametrize("name", ["nfc", *(name for name in later_models(0) if "odd" not in name)])
def test_each_segment_has_its_own_seed_under_nfc_or_a_custom_split(name):
    model = replace(later_models(0).get(name) or odd_model(0, "gpt2"), nfc=True, nfkc=False)
    in_c, in_python = Tokenizer(model), Tokenizer(model)
    in_python._engine.needs_python = True
    texts, options = valid_texts(0, 60, ADDED + UNSTABLE), {"allowed_special": "all", "drop_missing": True}
    ours, plain = (tok.encode_batch(texts, dropout=0.3, seed=1, **options).tolist() for tok in (in_c, in_python))
    assert ours == plain != in_c.encode_batch(texts, **options).tolist()


@pytest.mark.parametrize("split", ["gpt2", "none", regex.compile(r"\w+")])
def test_one_seed_gives_one_result_on_any_number_of_threads(split):
    rng, tok = random.Random(1), Tokenizer(trained_model(0, split))
    texts = [b"".join(tok.vocab[256:-3])] * 2 + [random_text(rng) for _ in range(100)]
    encoder = BpeEncoder(tok._engine, choose(tok.model, dropout=0.3, seed=5), job_bytes=500)
    one, two = (Batch(*encoder.encode_all(texts, threads)).tolist() for threads in (1, 2))
    assert one == two == tok.encode_batch(texts, dropout=0.3, seed=5).tolist()
    assert one[0] == tok.encode(texts[0], dropout=0.3, seed=5) != one[1]
    assert one != tok.encode_batch(texts, dropout=0.3, seed=6).tolist()
    assert tok.encode_batch(texts, dropout=0.3).tolist() != tok.encode_batch(texts, dropout=0.3).tolist()
    assert [tok.decode_bytes(ids) for ids in one] == texts
    assert tok.encode(texts[0]) == reference.PlainTokenizer(tok.model).encode(texts[0])  # the cache was left alone


@pytest.mark.parametrize("options", [{"dropout": -0.1}, {"dropout": float("nan")}, {"dropout": 0.1, "seed": -1}])
def test_impossible_options(options):
    with pytest.raises(ValueError, match="dropout|seed"):
        Tokenizer.from_merges([]).encode("a", **options)


def test_gpt2_hello(shared_data):
    tok = Tokenizer.load(shared_data / "openai-ranks" / "r50k_base.tiktoken")
    assert tok.encode("Hello", dropout=0.0, seed=1) == [15496]
    assert [tok.token_bytes(i) for i in tok.encode("Hello", dropout=1.0)] == [b"H", b"e", b"l", b"l", b"o"]
