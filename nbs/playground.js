// The playground. Each element of the class "playground" becomes one. engine.js sets ENGINE to the WebAssembly, in base64.
"use strict";

const MOST_TEXT = 20_000, MOST_TRAINING = 2_000_000, MOST_FILE = 64_000_000, MOST_MERGES = 2000;
const COLOURS = ["#afd7ff", "#ffd7af", "#afffaf", "#d7afff", "#ffffaf"];
const utf8 = text => new TextEncoder().encode(text);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

class Engine {
  static async start() {
    const noSystem = new Proxy({}, { get: () => () => 52 }); // no call that we make needs one
    const code = Uint8Array.from(atob(ENGINE), character => character.charCodeAt(0));
    const { instance } = await WebAssembly.instantiate(code, { wasi_snapshot_preview1: noSystem });
    instance.exports._initialize();
    return Object.assign(new Engine(), { c: instance.exports, tokenizer: 0 });
  }

  // Memory may move when it grows, so each view is made afresh.
  bytes(address, count) { return new Uint8Array(this.c.memory.buffer, address, count); }
  words(address, count) { return new Uint32Array(this.c.memory.buffer, address, count); }

  // Call `work` with a copy of the data, and room for so many numbers, in the engine's memory.
  withMemory(data, words, work) {
    const input = this.c.malloc(data.length + 1), output = this.c.malloc(4 * words);
    try {
      if (!input || !output) throw new Error("there is not enough memory");
      this.bytes(input, data.length).set(data);
      return work(input, output);
    } finally {
      this.c.free(input);
      this.c.free(output);
    }
  }

  check(status) {
    if (!status) return;
    const message = this.bytes(this.c.bpe_status_text(status));
    throw new Error(new TextDecoder().decode(message.subarray(0, message.indexOf(0))));
  }

  load(file) {
    this.withMemory(file, 1, (input, output) => {
      this.check(this.c.bpe_load_memory(input, file.length, output));
      this.c.bpe_free(this.tokenizer);
      this.tokenizer = this.words(output, 1)[0];
    });
  }

  // Lay out version 1 of the native file, and load it.
  loadMerges(merges, split) {
    const tokens = Array.from({ length: 256 }, (_, byte) => [byte]), offsets = [0];
    for (const [left, right] of merges) tokens.push([...tokens[left], ...tokens[right]]);
    for (const token of tokens) offsets.push(offsets.at(-1) + token.length);
    const words = numbers => [...new Uint8Array(Uint32Array.from(numbers).buffer)];
    const sections = [
      words(tokens.slice(0, 256).flat()), words(offsets), words(merges.flatMap((pair, rank) => [...pair, 256 + rank])), [],
      tokens.flat(), split === "none" ? [] : [...words([0, split.length]), ...utf8(split)], [...utf8("{}")],
    ];
    const body = [words([0, -1, -1, -1, ...sections.map(section => section.length)]), ...sections].flat();
    const checksum = this.withMemory(body, 1, input => this.c.bpe_checksum(input, body.length));
    this.load([0x89, ...utf8("BPE\r\n\x1a\n"), ...words([1, checksum])].concat(body));
  }

  learn(text, split) {
    this.loadMerges([], split);
    return this.withMemory(text, 1 + 2 * MOST_MERGES, (input, output) => {
      this.check(this.c.bpe_learn(this.tokenizer, input, text.length, MOST_MERGES, output + 4, output));
      return Array.from({ length: this.words(output, 1)[0] }, (_, rank) => [...this.words(output + 4 + 8 * rank, 2)]);
    });
  }

  encode(text) {
    const room = 12 * text.length + 1; // normalising can lengthen a text elevenfold
    return this.withMemory(text, 1 + room, (input, output) => {
      this.check(this.c.bpe_encode(this.tokenizer, input, text.length, 0, output + 4, room, output));
      return [...this.words(output + 4, this.words(output, 1)[0])];
    });
  }

  token(id) {
    return this.withMemory([], 1, (_, length) => {
      const address = this.c.bpe_token_bytes(this.tokenizer, id, length);
      return this.bytes(address, this.words(length, 1)[0]).slice();
    });
  }
}

const FORM = `
  <label>Text to encode <textarea name="text" rows="2">A tokenizer joins the common pairs. 猫</textarea></label>
  <div class="tokens" role="group" aria-label="Tokens, with their ids and bytes" tabindex="0"></div>
  <p role="status"></p>
  <label>Merges: <output name="count"></output> <input name="merges" type="range" min="0" step="1"></label>
  <label>Split <select name="split"><option>gpt2<option>llama3<option>o200k<option>qwen2<option>none</select></label>
  <details><summary>Train on your own text, or open a tokenizer</summary>
    <label>Text to train on <textarea name="training" rows="5"></textarea></label>
    <button name="train" type="button">Train</button>
    <label>Or open a .bpe file, which stays in your browser <input name="file" type="file"></label>
  </details>`;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// Controls get a mark, so that no text can hide or reorder others.
const marked = text => text.replace(/[ \p{C}]/gu, found => ({ " ": "·", "\n": "↵", "\t": "→" })[found] ?? "�");

// A character is shown in the token that completes it.
function drawTokens(engine, ids) {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  return ids.map((id, place) => {
    const bytes = engine.token(id), patch = element("span", "");
    const label = marked(decoder.decode(bytes, { stream: true }));
    patch.append(element("b", label || "⋯"), element("data", id), element("small", bytes.join(" ")));
    patch.style.background = COLOURS[place % COLOURS.length];
    return patch;
  });
}

async function setUp(place, prose) {
  const engine = await Engine.start(), form = document.createElement("form");
  form.innerHTML = FORM;
  const field = form.elements, status = form.querySelector("[role=status]"), tokens = form.querySelector(".tokens");
  let merges = [];

  function within(data, most, what) {
    if (data.length > most) throw new Error(`${what} may have ${most.toLocaleString("en")} bytes here: use the library for more`);
    return data;
  }
  function show() {
    tokens.replaceChildren();
    const text = within(utf8(field.text.value), MOST_TEXT, "the text"), ids = engine.encode(text);
    tokens.append(...drawTokens(engine, ids));
    status.textContent = `${counted(text.length, "byte")}, ${counted(ids.length, "token")}. Under each token are its id and its bytes.`;
    if (tokens.textContent.includes("⋯")) status.append(" A ⋯ is part of a character, which a later token completes.");
  }
  function slide() {
    engine.loadMerges(merges.slice(0, field.merges.valueAsNumber), field.split.value);
    const latest = merges[field.merges.valueAsNumber - 1]?.map(id => marked(new TextDecoder().decode(engine.token(id))));
    field.count.value = `${field.merges.value} of ${merges.length}` + (latest ? `, the last being ${latest.join(" + ")}` : "");
    show();
  }
  function train() {
    merges = engine.learn(within(utf8(field.training.value), MOST_TRAINING, "the text to train on"), field.split.value);
    Object.assign(field.merges, { disabled: false, max: merges.length, value: merges.length });
    field.split.parentElement.hidden = false;
    field.file.value = ""; // so that the same file can be opened again
    slide();
  }
  async function open() {
    const [file] = field.file.files;
    if (!file) return;
    within({ length: file.size }, MOST_FILE, "the file");
    engine.load(new Uint8Array(await file.arrayBuffer()));
    field.merges.disabled = field.split.parentElement.hidden = true; // the file has its own split
    field.count.value = `those of ${file.name}`;
    show();
  }
  const reporting = action => async () => {
    try {
      await action();
    } catch (error) {
      status.textContent = `That did not work: ${error.message}.`;
    }
  };

  field.text.oninput = reporting(show);
  field.merges.oninput = reporting(slide);
  field.split.onchange = field.train.onclick = reporting(train);
  field.file.onchange = reporting(open);
  field.training.value = prose;
  field.split.value = place.dataset.split ?? "gpt2";
  await reporting(train)();
  place.replaceChildren(form);
}

const prose = [...document.querySelectorAll("main p")].map(paragraph => paragraph.textContent).join("\n");
for (const place of document.querySelectorAll(".playground")) setUp(place, prose);
