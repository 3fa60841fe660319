"""Conversations in every spelling, under templates that each have one of the habits of real ones."""

import json
import pickle
import threading
from concurrent.futures import CancelledError, ProcessPoolExecutor
from dataclasses import replace
from datetime import date
from functools import partial
from multiprocessing import get_context

import numpy as np
import pyarrow
import pyarrow.json
import pyarrow.parquet
import pytest
from conversations import KINDS, TOOLS, check, conversation, runs, spellings, tools_of
from corpus_tools import sized, small
from generators import later_models

from bpe_nbdev import Corpus, TokenDataset, Tokenizer, pack, write_shards
from bpe_nbdev.chat import metering, rendering, sandbox, templates
from bpe_nbdev.corpus.batches import TextBatch
from bpe_nbdev.corpus.options import Sizes
from bpe_nbdev.corpus.records import record_in_memory
from bpe_nbdev.data import encoders
from bpe_nbdev.support.parallel import pool_of

BYTES = Tokenizer.from_merges([(97, 98)], special_tokens=["<|endoftext|>"])
CHATML = BYTES.with_chat_template("chatml")
CALLS = "{% for c in m.tool_calls %}<call>{{ c.function.name }} ARGUMENTS</call>{% endfor %}"
OBJECTS = CALLS.replace("ARGUMENTS", "{{ c.function.arguments | tojson }}")
THOUGHT = "{% if m.thinking and loop.last %}<think>{{ m.thinking }}</think>{% endif %}"


def template(body, start="", header="<|{{ m.role }}|>", end="<|end|>\n"):
    turns = "{% for m in messages %}" + header + body + end + "{% endfor %}"
    source = start + turns + "{{ '<|assistant|>' if add_generation_prompt }}"
    return BYTES.with_special_tokens(["<|user|>", "<|assistant|>", "<|end|>"]).with_chat_template(source)


TEMPLATES = {
    "chatml": CHATML,
    "only strings": template(THOUGHT + "{{ m.content if m.content is string }}" + OBJECTS),
    "only parts": template(THOUGHT + "{% for part in m.content %}{{ part.text }}{% endfor %}" + OBJECTS),
    "arguments as text": template(
        THOUGHT + "{{ m.content }}" + CALLS.replace("ARGUMENTS", "{{ c.function.arguments }}")
    ),
    "the next header ends a turn": template(THOUGHT + "{{ m.content | trim }}" + OBJECTS, end=""),
    "ids of nine letters": template(
        "{% for c in m.tool_calls if c.id | length != 9 %}{{ raise_exception('bad id') }}{% endfor %}"
        + (THOUGHT + "{{ m.content }}" + OBJECTS)
    ),
}


def turns(*texts):
    return [{"role": ["user", "assistant"][number % 2], "content": text} for number, text in enumerate(texts)]


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_spelling_gives_the_same_ids_and_the_right_mask(name):
    tok = TEMPLATES[name]
    for seed in range(4):
        for kind in KINDS:
            messages = conversation(seed, kind)
            chat = tok.encode_chat(messages, tools=tools_of(messages))
            check(tok, messages, chat)
            assert len(runs(tok, chat)) == sum(message["role"] == "assistant" for message in messages)
            assert not any("<|assistant|>" in run or "<|im_start|>" in run for run in runs(tok, chat))
            assert {spelling: tok.encode_chat(record) for spelling, record in spellings(messages).items()} == (
                dict.fromkeys(spellings(messages), chat)
            )


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_frame_gives_the_mask_that_markers_give(name, monkeypatch):
    rng, tok = np.random.default_rng(0), TEMPLATES[name]
    words = ["a", "user", " ", "\n", "<think>", "</think>", "<|end|>", "é", "?", "<"]
    chats = [turns(*("".join(rng.choice(words, rng.integers(1, 4))) for _ in range(3)), "b") for _ in range(150)]
    reused = [tok.encode_chat(messages).mask for messages in chats]
    monkeypatch.setattr(rendering.Rendering, "_plain_texts", lambda _: None)
    assert reused == [tok.encode_chat(messages).mask for messages in chats]


CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "weather", "arguments": {"city": "Rome"}}}]}
NO_SYSTEM = template("{{ m.content if m.role != 'system' }}")
FIRST_CALL = template("{{ m.tool_calls[0] | tojson if m.tool_calls else m.content }}")


@pytest.mark.parametrize(
    ("tok", "message", "cause"),
    [
        (CHATML, {"role": "user", "content": [{"type": "text", "value": "a"}]}, "keys"),
        (CHATML, {"role": "user", "content": [{"type": "image_url", "image_url": {}}]}, "only text"),
        (CHATML, {"role": "assistant", "text": "a"}, "no content"),
        (CHATML, {"role": "human", "content": "a"}, "write 'user'"),
        (CHATML, {"role": "Assistant", "content": "a"}, "write 'assistant'"),
        (CHATML, {"speaker": "user", "content": "a"}, "speaker"),
        (CHATML, {"role": "assistant", "content": "a", "weight": 0.5}, "weight"),
        (CHATML, {"role": "assistant", "content": "a", "thinking": "b", "reasoning": "c"}, "one string"),
        (CHATML, {"role": "assistant", "tool_calls": [{"name": "f", "arguments": '{"a"'}]}, "arguments"),
        (CHATML, {"role": "assistant", "tool_calls": [{"name": "f", "args": {"a": 1}}]}, "args"),
        (NO_SYSTEM, {"role": "system", "content": "user"}, "leaves out its content"),
        (NO_SYSTEM, {"role": "system", "content": "Hello"}, "leaves out its content"),
        (NO_SYSTEM, CALL, "leaves out tool calls"),
        (NO_SYSTEM, {"role": "assistant", "content": "a", "reasoning": "b"}, "leaves out its reasoning"),
        (FIRST_CALL, CALL | {"tool_calls": CALL["tool_calls"] * 2}, "leaves out a tool call"),
        (FIRST_CALL, CALL | {"content": "a"}, "text beside"),
        (template("{{ m.content.split('</think>')[-1] }}"), turns("", "Write </think> there")[1], "cuts at </think>"),
        (template("{{ m.content[:20] }}"), {"role": "user", "content": "a " * 20}, "leaves out its content"),
    ],
)
def test_what_would_be_lost_is_an_error_that_names_the_message(tok, message, cause):
    with pytest.raises(ValueError, match=f"message 2.*{cause}"):
        tok.encode_chat([*turns("Hello", "Hello"), message, {"role": "assistant", "content": "Hello"}])


def test_records_and_variables():
    with pytest.raises(ValueError, match=r"\['question', 'answer'\]"):
        CHATML.encode_chat({"question": "a", "answer": "b"})
    alpaca = {"system": "s", "history": [["a", "b"]], "instruction": "c", "input": "d", "output": "e"}
    system = {"role": "system", "content": "s"}
    assert CHATML.encode_chat(alpaca) == CHATML.encode_chat([system, *turns("a", "b", "c\n\nd", "e")])
    split = {"prompt": turns("a", "b", "c"), "completion": turns("a", "d")[1:]}
    assert runs(CHATML, CHATML.encode_chat(split)) == ["d<|im_end|>"]
    tok, record = template("{{ m.content }}", "{{ mood }}"), {"messages": turns("a", "b")}
    assert tok.encode_chat(record | {"chat_template_kwargs": {"mood": "x"}}) == tok.encode_chat(record, mood="x")
    with pytest.raises(ValueError, match="never uses the variable 'mod'"):
        tok.encode_chat(record, mod="x")
    with pytest.raises(ValueError, match="no place for tools"):
        tok.encode_chat(record, tools=TOOLS)


def test_a_turn_of_weight_0_is_not_learned():
    messages = turns(*"abcdef")
    messages[5]["weight"], messages[3]["weight"] = 0, 1
    assert runs(CHATML, CHATML.encode_chat(messages)) == ["b<|im_end|>", "d<|im_end|>"]
    assert runs(CHATML, CHATML.encode_chat(messages, learn="last")) == ["d<|im_end|>"]
    assert runs(CHATML, CHATML.encode_chat(messages, learn="all"), learned=False) == ["f<|im_end|>"]
    with pytest.raises(ValueError, match="nothing would be learned"):
        CHATML.encode_chat(messages[4:])


def without_special(tok):
    return Tokenizer(
        replace(tok.model, added=tuple(token._replace(special=False) for token in tok.model.added), eos_id=None)
    )


@pytest.mark.parametrize("special", [True, False])
def test_only_the_template_and_the_answer_write_its_tokens(special):
    body = "{{ '<think></think>' if m.role == 'assistant' and not m.thinking }}"
    body += "{{ '<think>' + m.thinking + '</think>' if m.thinking }}{{ m.content }}" + OBJECTS
    tok = template(body, "{{ tools | tojson }}").with_special_tokens(["<think>", "</think>", "<call>"])
    tok = tok if special else without_special(tok)
    tags = ["<|assistant|>", "<|end|>", "<think>", "<call>"]

    def counts(text, **options):
        messages = [{"role": role, "content": text} for role in ("system", "user", "tool")]
        chat = tok.encode_chat([*messages, *turns(text, "b")], tools=[{"name": "f", "description": text}], **options)
        assert tok.decode(chat.ids).count(text) >= 5 and runs(tok, chat) == ["<think></think>b<|end|>"]
        return [chat.ids.count(tok.token_id(tag)) for tag in tags]

    assert counts(" x ".join(tags)) == counts("x") != counts("<call>", allowed_special=["<call>"])
    inline = tok.encode_chat(turns("a", "<think>hm</think>b<|assistant|>"))
    assert runs(tok, inline) == ["<think>hm</think>b<|assistant|><|end|>"]
    assert [inline.ids.count(tok.token_id(tag)) for tag in tags] == [1, 2, 1, 0]


def test_other_added_tokens_stay_tokens():
    tok = CHATML.with_tokens(["zorblat", "<table>"])
    chat = tok.encode_chat(turns("zorblat <table> <|im_end|>", "b"))
    assert {tok.token_id("zorblat"), tok.token_id("<table>")} <= set(chat.ids)


def test_chatml_is_what_exports_stop_at_and_starts_as_the_model_does(tmp_path):
    for bos in None, "<s>":
        base = Tokenizer.from_merges([], split="gpt2").with_special_tokens(bos_token=bos, eos_token="</s>")
        base.export(tmp_path / f"base {bos}", "hf")
        tok = Tokenizer.load(tmp_path / f"base {bos}").with_chat_template("chatml")
        tok.export(tmp_path / str(bos), "hf")
        assert json.loads((tmp_path / str(bos) / "tokenizer_config.json").read_text())["eos_token"] == "<|im_end|>"
        assert tok.decode(tok.encode_chat(turns("a", "b")).ids).startswith(f"{bos or ''}<|im_start|>user")
    tok.export(tmp_path / "a.gguf", "gguf")
    assert Tokenizer.load(tmp_path / "a.gguf").eos_id == tok.token_id("<|im_end|>")


# The limit on work

BIG = "{% set big = 'a' * 10**7 %}"
DOUBLING = "{% set ns = namespace(x=START) %}{% for i in range(99) %}{% set ns.x = STEP %}{% endfor %}{{ ns.x }}"
LOOPING = BIG + "{% for i in range(9999) %}{% set x = WORK %}{% endfor %}"
HOSTILE = [
    "{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
    "{% for i in range(99999) %}{% for j in range(99999) if false %}{% endfor %}{% endfor %}",
    "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "{% for i in [1, 2] recursive %}{{ loop([1, 2]) if loop.depth < 60 }}{% endfor %}",
    BIG + "{% set x %}{% for i in range(9999) %}{{ big }}{% endfor %}{% endset %}",
    *(DOUBLING.replace("START", "'a'").replace("STEP", step) for step in ["ns.x+ns.x", "ns.x~ns.x", "[ns.x, ns.x]"]),
    DOUBLING.replace("START", "[0]").replace("STEP", "ns.x + ns.x"),
    DOUBLING.replace("START", "3").replace("STEP", "ns.x * ns.x"),
    DOUBLING.replace("START", "'aa'").replace("STEP", "ns.x.replace('a', ns.x)"),
    *(LOOPING.replace("WORK", work) for work in ["'b' in big", "big.count('b')", "big[1:]", "big | upper"]),
    *("{{ " + value + " }}" for value in [
        "9**(9**9)", "[0] * 10**10", "'a'.center(10**11)", "'a' | center(10**11)", "'a\nb' | indent(10**11)",
        "'%99999999999s' % 'a'", "'%*s' % (10**11, 'a')", "'{:99999999999}'.format(1)", "[1] | tojson(indent=10**11)",
        "range(99999) | join('a' * 10**7)", "('a' * 10**7).join(range(99999) | map('string'))", "1 | round(-(10**9))",
        "[1] | batch(10**11, 0) | list", "range(99999) | map('center', 10**7) | list",
    ]),
]  # fmt: skip


@pytest.mark.parametrize("source", HOSTILE)
def test_a_templates_work_is_limited(source, monkeypatch):
    monkeypatch.setattr(metering, "MAX_STEPS", 1_000_000)
    with pytest.raises(ValueError, match="over the limit|too deeply"):
        BYTES.with_chat_template(source).encode_chat(turns("a", "b"))


@pytest.mark.parametrize(
    "code",
    ["''.__class__.__mro__", "messages.append(1)", "messages[0].update(a=1)", "messages[0]['pop']('role')"]
    + ["'{0.__class__.__mro__}'.format(1)", "namespace()._Namespace__attrs.a", "raise_exception.__globals__.a"],
)
def test_the_sandbox_holds_after_its_checks_are_cached(code):
    for _ in range(2):
        with pytest.raises(ValueError, match="unsafe|no attribute"):
            sandbox.render("{{ " + code + " }}", {"messages": turns("a")})


def test_work_grows_with_the_turns_and_a_prompt_needs_no_mask(monkeypatch):
    rendered, render = [], sandbox.render
    monkeypatch.setattr(rendering, "render", lambda *given: rendered.append(render(*given)) or rendered[-1])
    chat = CHATML.encode_chat(turns(*["Hello there"] * 4000))
    assert len(rendered) == 1 and len(runs(CHATML, chat)) == 2000 and len(rendered) == 2
    for text in (
        "a" * 10**6,
        "<" * 10**5,
        "/" * 10**5,
        "<a" * 10**5,
        " " * 10**6 + "a",
        "/a" * 10**5,
    ):  # or it would hang
        assert runs(CHATML, CHATML.encode_chat(turns(text, text + " "))) == [f"{text} <|im_end|>"]


# Prompts


def test_continue_final_message_leaves_the_turn_open():
    for tok, end in (CHATML, "It is "), (TEMPLATES["the next header ends a turn"], "It is"):
        chat = tok.encode_chat(turns("It is ", "It is "), continue_final_message=True)
        assert runs(tok, chat) == [end] and chat.mask[-1]
        longer = tok.extend_chat(chat, tok.encode(" 4"), turns("c"))
        assert longer.ids == tok.encode_chat(turns("It is ", f"{end} 4", "c"), add_generation_prompt=True).ids
    assert CHATML.encode_chat(turns("a", ""), continue_final_message=True) == (
        CHATML.encode_chat(turns("a"), add_generation_prompt=True)
    )
    with pytest.raises(ValueError, match="choose one"):
        CHATML.encode_chat(turns("a", "b"), continue_final_message=True, add_generation_prompt=True)


def test_max_tokens_keeps_as_many_whole_turns_as_fit():
    system, rounds = conversation(0, "system")[:1], [conversation(n, kind)[:4] for n, kind in enumerate(["tools"] * 3)]
    rounds[1].insert(2, {"role": "user", "content": "Between a call and its result."})
    rounds.append(turns("Last."))
    options = {"tools": TOOLS, "add_generation_prompt": True}
    fits = [CHATML.encode_chat(system + sum(rounds[first:], []), **options) for first in range(4)]
    for budget in {len(chat) + more for chat in fits for more in (-1, 0, 1)}:
        if expected := next((chat for chat in fits if len(chat) <= budget), None):
            assert CHATML.encode_chat(system + sum(rounds, []), max_tokens=budget, **options) == expected
        else:
            with pytest.raises(ValueError, match=f"take {len(fits[-1])} tokens"):
                CHATML.encode_chat(system + sum(rounds, []), max_tokens=budget, **options)


@pytest.mark.parametrize("closes", [True, False])
@pytest.mark.parametrize("name", [*TEMPLATES, "sentencepiece", "prefix first"])
def test_extend_chat_equals_encoding_the_whole(name, closes):
    tok = TEMPLATES.get(name) or Tokenizer(later_models(0)[name]).with_chat_template("chatml")
    messages, options = (
        [*conversation(1, "tools"), *turns("<|im_end|><|end|>")],
        {"tools": TOOLS, "add_generation_prompt": True},
    )
    chat, all_sampled = tok.encode_chat(messages[:1], **options), []
    for stop in range(3, len(messages) + 1, 2):
        whole = tok.encode_chat(messages[:stop], **options)
        sampled = whole.ids[len(chat) : len(whole) - whole.mask[::-1].index(True)]
        if not closes and sampled[-1] in tok.special_tokens.values():
            sampled.pop()
        chat = tok.extend_chat(pickle.loads(pickle.dumps(chat)), np.array(sampled), messages[stop - 1 : stop])
        all_sampled += sampled
        assert chat.ids == whole.ids and np.array(chat.ids)[chat.mask].tolist() == all_sampled


def test_extend_chat_keeps_ids_that_the_encoder_would_not_give():
    prompt = CHATML.encode_chat(turns("a", "b", "c"), add_generation_prompt=True)
    sampled = [97, 98, 255, *b"<|im_end|>"]
    chat = CHATML.extend_chat(prompt, sampled, turns("d"))
    assert chat.ids[: len(prompt) + len(sampled) + 1] == [*prompt.ids, *sampled, CHATML.eos_id]
    assert sum(chat.mask) == len(sampled)
    with pytest.raises(ValueError, match="must be a prompt"):
        CHATML.extend_chat(CHATML.encode_chat(turns("a", "b")), sampled, turns("d"))


def test_a_pickle_holds_no_vocabulary():
    chat = CHATML.with_special_tokens({"<far>": 200_000}).encode_chat(turns("é", "b"))
    copy = pickle.loads(stored := pickle.dumps(chat))
    assert len(stored) < 2000 and copy == chat and copy.html() == chat.html()


# Shards

CHATS = [conversation(seed, kind) for seed in range(3) for kind in KINDS]


def saved(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def rows_of(rows):
    return [{name: values.tolist() for name, values in row.items()} for row in rows]


def sharded(tok, corpus, folder, **options):
    write_shards(tok, corpus, folder, learn="assistant", **options)
    return rows_of(TokenDataset(folder, 2000, rows="packed", pad_id=0))


def packed(tok, records, **options):
    return rows_of(pack([tok.encode_chat(record, **options) for record in records], 2000, pad_id=0))


@pytest.mark.parametrize("spelling", ["plain", "parts", "openai", "as strings", "sharegpt", "completion", "alpaca"])
def test_shards_take_every_shape_in_any_carrier(spelling, tmp_path):
    chats = [messages for messages in CHATS if spelling in spellings(messages)]
    records, expected = ([spellings(messages)[name] for messages in chats] for name in (spelling, "plain"))
    table = pyarrow.json.read_json(saved(tmp_path / "all.jsonl", records))  # an older from_pylist sorts the keys
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    paths = [saved(tmp_path / "a.jsonl", records[:2]), saved(tmp_path / "b.jsonl", records[2:])]
    for number, corpus in enumerate([records, paths, tmp_path / "a.parquet", table]):
        assert sharded(CHATML, corpus, tmp_path / str(number)) == packed(CHATML, expected)


def test_variables_of_a_run_and_of_a_record(tmp_path):
    tok, plain = template("{{ m.content }}", "{{ mood }}"), {"messages": turns("a", "b")}
    records = [plain, plain | {"chat_template_kwargs": {"mood": "own"}}]
    expected = packed(tok, [plain | {"chat_template_kwargs": {"mood": "run"}}, records[1]])
    assert sharded(tok, records, tmp_path / "out", chat_template_kwargs={"mood": "run"}) == expected
    for variables, cause in (None, "made with chat_template_kwargs"), ({"mod": 1}, "never uses"):
        with pytest.raises(ValueError, match=cause):
            sharded(tok, records, tmp_path / "out", chat_template_kwargs=variables)


def test_a_run_that_is_resumed_on_another_day_keeps_its_date(tmp_path, monkeypatch):
    class Day(date):
        today = classmethod(lambda cls: cls(2031, 5, day))

    def failing():
        yield from chats[:100]
        raise ConnectionError

    monkeypatch.setattr(encoders, "date", Day)
    tok, day = template("{{ m.content }}", "{{ strftime_now('%d %b %Y') }}"), 1
    chats, options = (
        [turns("x" * 30_000, f"{n}") for n in range(120)],
        {"learn": "all", "shard_tokens": 400_000, "threads": 1},
    )
    whole = write_shards(tok, chats, tmp_path / "whole", **options)
    with pytest.raises(ConnectionError):
        write_shards(tok, sized(failing(), Sizes(part_bytes=500_000), conversations=True), tmp_path / "out", **options)
    day = 2
    assert write_shards(tok, chats, tmp_path / "out", **options) == whole
    assert tok.decode(np.fromfile(tmp_path / "out/train_000000.bin", np.uint16, 11)) == "01 May 2031"
    fixed = write_shards(tok, chats, tmp_path / "fixed", chat_template_kwargs={"today": "2031-05-01"}, **options)
    assert fixed["shards"] == whole["shards"]


def test_a_folder_begun_with_the_short_chatml_is_still_the_same_work(tmp_path):
    base = BYTES.with_special_tokens(["<|im_start|>", "<|im_end|>"])
    manifest = write_shards(base.with_chat_template(templates._SHORT_CHATML), CHATS[:3], tmp_path, learn="last")
    del manifest["reader"]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert write_shards(CHATML, CHATS[:3], tmp_path, learn="last") == manifest


def test_bad_records_and_spellings_are_treated_as_in_text(tmp_path):
    good = [{"messages": turns(f"<|im_end|>{number}", "b")} for number in range(40)]
    path = saved(tmp_path / "a.jsonl", [{"messages": turns("no answer")}, *good, {"other": 1}])
    path.write_bytes(path.read_bytes() + b'{"prompt": "\xff", "completion": "b"}\n')
    with pytest.raises(ValueError, match=r"a.jsonl, line 1: .*errors=\"skip\""):
        write_shards(CHATML, Corpus(path, errors="replace"), tmp_path / "strict", learn="assistant")
    in_helpers = partial(sized, sizes=small(10, block_bytes=8000), conversations=True)
    manifests = []
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for options in {"threads": 1}, {"threads": 2}, {"executor": pool}:
            with pytest.warns(UserWarning, match="left out"), pytest.warns(UserWarning, match="met 40 times"):
                folder = tmp_path / str(len(manifests))
                corpus = in_helpers(Corpus(path, errors="skip"))
                manifests.append(write_shards(CHATML, corpus, folder, learn="last", **options))
    assert manifests == manifests[:1] * 3 and manifests[0]["documents"] == 40
    assert sum(manifests[0]["skipped"].values()) == 3
    with pytest.raises(ValueError, match="a.jsonl, line 1: "):
        write_shards(CHATML, in_helpers(saved(path, [{"other": 1}])), tmp_path / "helped", learn="last", threads=2)


def test_a_cancelled_worker_stops_within_a_job(monkeypatch):
    encoder, _ = encoders.encoder_for(CHATML, learn="assistant")
    started, seen, plain = threading.Event(), [], encoders.conversation_of
    monkeypatch.setattr(encoders, "conversation_of", lambda record: (seen.append(1), started.set(), plain(record))[2])
    job = [TextBatch([record_in_memory(turns("a", "b"), 0)] * 500_000)]
    with pool_of(2) as pool:
        future = pool.executor.submit(encoder.do, job)
        started.wait()
    with pytest.raises(CancelledError):
        future.result()
    assert len(seen) < len(job[0])
