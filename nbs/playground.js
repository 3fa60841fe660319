// The playground. Each element of the class "playground" becomes one, and may have these attributes:
//   data-text    the text to encode at first
//   data-split   the split to train with at first
//   data-merges  how many merges to show at first, if not all
//   data-models  the tokenizers to show at first, such as "trained gpt2"
// engine.js, which tools/web.py writes, sets ENGINE to the WebAssembly in base64, and lists the real MODELS.
"use strict";

const MOST_TEXT = 100_000, MOST_TRAINING = 2_000_000, MOST_FILE = 64_000_000, MOST_MERGES = 2000;
const DRAWN_AT_ONCE = 200; // encoding takes no time, but laying out thousands of boxes would stall the typing
const ALLOW_SPECIAL = 1;
const COLOURS = ["#afd7ff", "#ffd7af", "#afffaf", "#d7afff", "#ffffaf"];
const SCRIPT = document.currentScript.src;
const utf8 = text => new TextEncoder().encode(text);
const fromBase64 = text => Uint8Array.from(atob(text), character => character.charCodeAt(0));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const shortened = text => text.replace(/(?<=^.{16}).{2,}/su, "…");

// An instance of the WebAssembly, which holds one tokenizer at a time.
class Engine {
  static async start() {
    const noSystem = new Proxy({}, { get: () => () => 52 }); // no call that we make needs one
    const { instance } = await WebAssembly.instantiate(fromBase64(ENGINE), { wasi_snapshot_preview1: noSystem });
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

  encode(text, flags) {
    const room = 12 * text.length + 1; // normalising can lengthen a text elevenfold
    return this.withMemory(text, 1 + room, (input, output) => {
      this.check(this.c.bpe_encode(this.tokenizer, input, text.length, flags, output + 4, room, output));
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

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text, ...properties });
}

function checkSize(size, most, what) {
  if (size > most) throw new Error(`${what} may have ${counted(most, "byte")} here: use the library for more`);
}

// A token as text. Parts of characters, and characters that cannot be seen or could reorder others, show as their bytes.
function label(bytes) {
  const MARKS = { " ": "·", "\n": "↵", "\t": "→" }, UNSEEN = /[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/u;
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  let shown = "";
  for (let start = 0; start < bytes.length; ) {
    const [character] = decoder.decode(bytes.subarray(start, start + 4)), spelling = utf8(character);
    const isWhole = spelling.every((byte, offset) => byte === bytes[start + offset]);
    if (isWhole && (character in MARKS || !UNSEEN.test(character))) {
      shown += MARKS[character] ?? character;
      start += spelling.length;
    } else {
      shown += `\\x${bytes[start].toString(16).padStart(2, "0")}`;
      start += 1;
    }
  }
  return shown;
}

// One tokenizer's view of the text.
class Panel {
  constructor(title) {
    this.engine = null;
    this.heading = element("strong", title);
    this.status = element("p", "", { role: "status" });
    this.tokens = element("div", "", { className: "tokens", role: "group", ariaLabel: "Tokens", tabIndex: 0 });
    this.more = element("button", "Show more tokens", { type: "button", hidden: true, onclick: () => this.drawMore() });
    this.box = element("div", "", { className: "panel", hidden: true });
    this.box.append(this.heading, this.status, this.tokens, this.more);
  }

  show(text, flags) {
    if (this.box.hidden || !this.engine) return;
    this.ids = [];
    try {
      checkSize(text.length, MOST_TEXT, "the text");
      this.ids = this.engine.encode(text, flags);
      this.status.textContent = `${counted(text.length, "byte")}, ${counted(this.ids.length, "token")}`;
    } catch (error) {
      this.status.textContent = `That did not work: ${error.message}.`;
    }
    this.tokens.replaceChildren();
    this.drawMore();
  }

  drawMore() {
    const drawn = this.tokens.childElementCount;
    for (const [offset, id] of this.ids.slice(drawn, drawn + DRAWN_AT_ONCE).entries()) {
      const bytes = this.engine.token(id), patch = element("span", "");
      patch.append(element("b", label(bytes)), element("data", id, { value: id }), element("small", bytes.join(" ")));
      patch.style.background = COLOURS[(drawn + offset) % COLOURS.length];
      this.tokens.append(patch);
    }
    this.more.hidden = this.tokens.childElementCount === this.ids.length;
  }
}

// A model comes as a script, which adds its `data` to MODELS: a page that is opened from disk may not fetch files.
async function engineFor(name) {
  const model = MODELS[name];
  if (model.missing) throw new Error("it could not be fetched when this site was built. Run `make docs` again, online");
  await new Promise((resolve, reject) => {
    if (model.data) return resolve();
    const onerror = () => reject(new Error("the site did not send it. Choose it again to retry"));
    document.head.append(element("script", "", { src: new URL(`models/${name}.js`, SCRIPT), onload: resolve, onerror }));
  });
  const unpacked = new Blob([fromBase64(model.data)]).stream().pipeThrough(new DecompressionStream("gzip"));
  const engine = await Engine.start();
  engine.load(new Uint8Array(await new Response(unpacked).arrayBuffer()));
  return engine;
}

function credit(model) {
  const line = element("p", `By ${model.maker}, under the ${model.licence} licence: `, { className: "credit" });
  line.append(element("a", model.repository, { href: `https://huggingface.co/${model.repository}` }));
  return line;
}

function refusal(file, error) {
  const quoted = `'./${file.name.replaceAll("'", "'\\''")}'`;
  return [
    `${file.name} was not opened: ${error.message}. To convert another library's tokenizer, run `,
    element("code", `bpe-nbdev export ${quoted} --format c -o web`),
    " and open web/tokenizer.bpe.",
  ];
}

// The browser must not fill the form in by itself, since that sends no event.
const FORM = `
<form autocomplete="off">
  <label>Text to encode <textarea name="text" rows="2">A tokenizer joins the common pairs. 猫</textarea></label>
  <fieldset><legend>Tokenizers:</legend></fieldset>
  <div class="panels"></div>
  <p class="key">Under each token is its id<span>, and then its bytes</span>. A · is a space.
    Part of a character, or an invisible one, shows as bytes in hexadecimal, such as \\xe7.
    A real model numbers its tokens in its own order, so there a byte's id is not its value.</p>
  <label><input name="special" type="checkbox"> Read spellings such as &lt;|endoftext|&gt; as special tokens</label>
  <details class="opening"><summary>Open a tokenizer of your own</summary>
    <label>A .bpe file, which stays in your browser <input name="file" type="file"></label>
    <p role="alert"></p>
  </details>
  <div class="training">
    <input name="merges" type="range" min="0" step="1" aria-label="Number of merges">
    <p>Merges: <output name="count"></output></p>
    <label>Split <select name="split">
      <option value="gpt2">the rule of GPT-2<option value="llama3">the rule of Llama 3<option value="o200k">the rule of GPT-4o
      <option value="qwen2">the rule of Qwen 2<option value="none">none
    </select></label>
    <details><summary>Train on your own text</summary>
      <label>Text to train on <textarea name="training" rows="5"></textarea></label>
      <button name="train" type="button">Train</button>
      <p role="alert"></p>
    </details>
  </div>
</form>`;

class Playground {
  constructor(place, engine) {
    place.innerHTML = FORM;
    this.form = place.querySelector("form");
    this.field = this.form.elements;
    this.panels = {};
    this.addPanel("trained", "A toy, trained here").box.append(this.form.querySelector(".training"));
    this.panels.trained.engine = engine;
    for (const [name, model] of Object.entries(MODELS)) {
      this.addPanel(name, model.title + (model.missing ? " (missing)" : "")).box.append(credit(model));
    }
    this.addPanel("own", "Your file");
    this.field.own.parentElement.hidden = true;

    this.field.text.oninput = this.field.special.onchange = () => this.show();
    this.field.merges.oninput = () => this.slide();
    this.field.split.onchange = () => this.train(this.trainedOn);
    this.field.train.onclick = () => this.train(this.field.training.value);
    this.field.file.onchange = () => this.open();
  }

  addPanel(name, title) {
    const panel = new Panel(title), choice = element("label", ` ${title}`);
    choice.prepend(element("input", "", { type: "checkbox", name, onchange: () => this.choose(name) }));
    panel.box.dataset.name = name;
    this.form.querySelector("fieldset").append(choice);
    this.form.querySelector(".panels").append(panel.box);
    this.panels[name] = panel;
    return panel;
  }

  show() {
    const text = utf8(this.field.text.value), flags = this.field.special.checked ? ALLOW_SPECIAL : 0;
    for (const panel of Object.values(this.panels)) panel.show(text, flags);
  }

  async choose(name) {
    const panel = this.panels[name];
    panel.box.hidden = !this.field[name].checked;
    if (!panel.box.hidden && !panel.engine) {
      panel.status.textContent = "Loading…";
      try {
        panel.engine = await engineFor(name);
      } catch (error) {
        panel.status.textContent = `This model is missing: ${error.message}.`;
      }
    }
    this.show();
  }

  slide() {
    const { engine } = this.panels.trained, count = this.field.merges.valueAsNumber;
    engine.loadMerges(this.merges.slice(0, count), this.field.split.value);
    const latest = this.merges[count - 1]?.map(id => shortened(label(engine.token(id)))).join(" + ");
    this.field.count.value = `${count} of ${this.merges.length}` + (latest ? `, the last being ${latest}` : "");
    this.show();
  }

  train(text) {
    const alert = this.form.querySelector(".training [role=alert]"), bytes = utf8(text);
    try {
      checkSize(bytes.length, MOST_TRAINING, "the text to train on");
      this.merges = this.panels.trained.engine.learn(bytes, this.field.split.value);
      this.trainedOn = text;
      this.field.merges.max = this.merges.length;
      this.field.merges.value = this.merges.length;
      alert.textContent = "";
    } catch (error) {
      alert.textContent = `That did not work: ${error.message}.`;
    }
    this.slide();
  }

  async open() {
    const [file] = this.field.file.files, alert = this.form.querySelector(".opening [role=alert]");
    if (!file) return;
    try {
      checkSize(file.size, MOST_FILE, "the file");
      const engine = await Engine.start();
      engine.load(new Uint8Array(await file.arrayBuffer()));
      this.panels.own.engine = engine;
      this.panels.own.heading.textContent = file.name;
      this.field.own.parentElement.hidden = false;
      this.field.own.checked = true;
      alert.replaceChildren();
      this.choose("own");
    } catch (error) {
      alert.replaceChildren(...refusal(file, error));
    }
    this.field.file.value = ""; // so that it names no refused file, and the same one can be opened again
  }

  // All that the reader has set, but for a file.
  get state() {
    const { text, split, merges, special } = this.field;
    const chosen = ["trained", ...Object.keys(MODELS)].filter(name => this.field[name].checked);
    return { text: text.value, split: split.value, merges: merges.value, special: special.checked, training: this.trainedOn, chosen };
  }

  set state({ text, split, merges, special, training, chosen }) {
    this.field.text.value = text ?? this.field.text.defaultValue;
    this.field.split.value = split;
    this.field.special.checked = special;
    this.field.training.value = training;
    this.train(training);
    this.field.merges.value = merges ?? this.merges.length;
    this.slide();
    for (const name of Object.keys(this.panels)) {
      this.field[name].checked = chosen.includes(name);
      this.choose(name);
    }
  }
}

// After Back or Forward, a playground is as the reader left it.
async function setUp(place, number, training) {
  const playground = new Playground(place, await Engine.start()), key = `playground ${number} of ${location.pathname}`;
  const { text, merges, split = "gpt2", models = "trained" } = place.dataset;
  const cameBack = performance.getEntriesByType("navigation")[0].type === "back_forward";
  const stored = cameBack && JSON.parse(sessionStorage.getItem(key));
  playground.state = stored || { text, merges, split, training, chosen: models.split(" ") };
  addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify(playground.state)));
}

// The toy learns from the page, but must not give away the answers that are folded.
const prose = [...document.querySelectorAll("main p:not(.callout p)")].map(paragraph => paragraph.textContent).join("\n");
document.querySelectorAll(".playground").forEach((place, number) => setUp(place, number, prose));
