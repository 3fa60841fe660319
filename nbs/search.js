// Quarto's search finds only whole phrases. This one takes a query's words in any order and form, and ranks first
// what users look for. It replaces two functions of quarto-search.js, which still draws the results.
"use strict";

{
  // The words that people search with when they want a page, beyond those of its title.
  const ALSO_CALLED = {
    "index": "install installation pip download started setup quickstart requirements dependencies license licence playground demo try online visualize",
    "tokenizer/tokenizer": "tour overview encode decode save load offsets spans",
    "recipes/pretrained": "load open download pretrained existing hub huggingface offline internet openai gpt llama qwen mistral gemma deepseek " +
      "tokenize encode decode convert turn text string sentence prompt ids input_ids count number many long length cost price estimate claude gemini closed batch padding list vocabulary",
    "recipes/folder": "train learn fit build create make custom own new tokenizer vocabulary scratch text txt files directory documents data dataset corpus code " +
      "vocab size big pick memory",
    "recipes/pytorch": "pretraining pretokenize tokenize preprocess fineweb openwebtext prepare training data dataset corpus llm dataloader shards json lines jsonl nanogpt torch " +
      "gpu ddp distributed validation split",
    "recipes/mixture": "mix blend weight ratio proportion sources datasets sampling upsample oversample",
    "recipes/cluster": "distributed parallel dask slurm spark ray machines nodes scale huge large terabytes tb",
    "recipes/fine_tuning": "sft finetune lora supervised instruction train chat logs dialogue template trl loss mask labels assistant",
    "recipes/chunking": "rag retrieval vector database embedding split break long text document chunk piece passage splitter " +
      "context window truncate shorten limit max maximum length",
    "recipes/comparing": "benchmark best better efficient vocabularies corpus files frequent frequency common commonest histogram statistics fertility per word",
    "recipes/finding": "forbid block suppress force logit bias output lookup position offset span character highlight",
    "recipes/c_program": "export compile embed embedded cpp native standalone header without python device mobile microcontroller ffi bindings rust go swift java",
    "recipes/web_page": "run browser website frontend client side javascript typescript js node react wasm webassembly",
    "recipes/moving": "convert export save format huggingface transformers autotokenizer tokenizer json upload push publish hub gguf ollama vllm",
    "recipes/new_tokens": "add insert register new extra custom single special token pad padding separator tag mask resize embeddings resize_token_embeddings rename reserved",
    "recipes/adapt_gpt2": "add tokens continue existing extend expand expansion vocabulary domain medical legal terms jargon resize embeddings " +
      "foreign chinese japanese korean arabic russian thai many",
    "recipes/adapt_mistral": "add tokens expand expansion vocabulary sentencepiece llama hindi",
    "recipes/pruning": "prune trim reduce remove delete drop unused keep only tokens smaller vocab size",
    "recipes/ten_languages": "multilingual fair fairness parity balanced",
    "recipes/serving": "inference server chatbot generate stream incremental output detokenize stop strings conversation history context window",
    "core/one_page": "minimal simple implementation scratch history origin paper",
    "core/practice": "homework exercise assignment check test implementation",
    "core/effects": "llm glitch weird solidgoldmagikarp strawberry letters spelling arithmetic math trailing space quirks english cost",
    "core/pairs": "tutorial learn introduction beginner basics definition stand acronym explain understand bpe byte pair encoding token tokenizer work merge step example",
    "core/training": "algorithm choose chosen learn merges frequent",
    "core/dropout": "subword regularization augmentation sampling",
    "core/splitting": "pretokenizer pretokenization regex pattern",
    "core/added": "bos eos pad endoftext",
    "manual/coming_from": "migrate migration switch replace equivalent huggingface transformers tiktoken minbpe",
    "manual/drop_in": "speed up faster slow accelerate patch drop replacement autotokenizer huggingface tokenizer",
    "manual/glossary": "terms definitions meaning",
    "manual/command_line": "cli shell terminal",
    "manual/api": "reference functions methods arguments parameters",
    "manual/models": "supported compatible llama qwen gemma deepseek mistral",
    "manual/limits": "limitations caveats known issues support unsupported security safety platforms windows macos mac apple arm wordpiece unigram bert t5",
    "manual/benchmarks": "performance speed fast faster slow throughput comparison versus vs",
    "manual/architecture": "contributing develop design internals",
    "manual/changelog": "changes release notes history new version upgrade breaking",
    "manual/corpus": "read load input formats csv parquet jsonl gzip zip s3 stdin pipe huggingface dataset unicodedecodeerror corrupt broken",
    "manual/splits": "pretokenizer pretokenization regex pattern custom numbers dna",
    "manual/shards": "write tokens binary file layout bin memmap megatron llm nanogpt manifest resume",
    "manual/datasets": "dataset dataloader packing collator tensorflow keras shuffle",
    "manual/conversations": "chat template messages instruct sharegpt alpaca tool function calling loss mask chatml",
    "manual/other_tokenizers": "word character level lexer expression",
    "manual/native_file": "native binary format layout specification",
    "analysis/evaluation": "tokenizers measure metrics fertility compression quality efficient efficiency",
  };
  // Whoever wants the inside of the library searches by its rare names, which win even at a low weight.
  const PART_WEIGHTS = { "Recipes": 1.3, "Reference": 1.1, "Learn BPE": 1.1, "Ideas around it": 0.9, "Make it fast": 0.7, "Source": 0.45 };
  const FILLERS = new Set(
    `a an and are as at be by can do does don for from get how i in into is it me much my n need of on or s should t that the this to too
     use want what when where which while why will with`.split(/\s+/),
  );
  // Questions whose meaning lies in their fillers, and the word that stands for each.
  const QUESTIONS = [[/what(.s| is) new/i, "changelog"], [/^what (is|are) /i, "definition"]];
  const TASKS = "index.html#where-to-go";

  const wordsOf = text => (text.toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? []).filter(word => !FILLERS.has(word));
  const stemOf = word => word.replace(/(?<=...)(ations?|ing|ed|es|e|(?<!s)s)$/, "").replace(/(?<=..)is$/, "iz");
  const stemsOf = text => new Set([...new Set(wordsOf(text))].map(stemOf));

  function indexed(section) {
    const [page, anchor = ""] = section.href.split("#");
    const otherNames = ALSO_CALLED[page.replace(/^\d+_|\.html$/g, "")] ?? "";
    return {
      section,
      page,
      weight: PART_WEIGHTS[section.crumbs?.[0]] ?? 1,
      subject: stemsOf(`${section.title} ${otherNames}`),
      heading: stemsOf(section.section || anchor), // the index leaves out a page's first heading
      text: stemsOf(section.text),
    };
  }

  // How strongly a section has a word. One that is still being typed counts for less, as the start of longer ones.
  function strength(entry, stem) {
    const within = stems => (stems.has(stem) ? 1 : stem.length > 2 && [...stems].some(other => other.startsWith(stem)) ? 0.5 : 0);
    const inText = within(entry.text) * Math.min(1, 150 / (entry.text.size || 1)); // a very long section has every word
    return 4 * within(entry.subject) + (2 + 2 / (entry.heading.size || 1)) * within(entry.heading) + inText;
  }

  // A word that no page has is taken for a slip: two words match if dropping at most a letter from each makes them equal.
  function corrected(entries, stem) {
    if (stem.length < 5 || entries.some(entry => strength(entry, stem))) return stem;
    const shortened = word => [word, ...[...word].map((_, place) => word.slice(0, place) + word.slice(place + 1))];
    const typed = new Set(shortened(stem)), known = new Set(entries.flatMap(entry => [...entry.subject, ...entry.heading]));
    return [...known].find(word => shortened(word).some(short => typed.has(short))) ?? stem;
  }

  // Rare words count most, and a section that lacks some of the words falls far behind.
  function ranked(entries, stems) {
    const strengths = stems.map(stem => entries.map(entry => strength(entry, stem)));
    const rarities = strengths.map(row => Math.log(1 + entries.length / (1 + row.filter(Boolean).length)));
    const scored = entries.map((entry, place) => {
      const found = strengths.map(row => row[place]), share = found.filter(Boolean).length / stems.length;
      const sum = found.reduce((total, value, word) => total + Math.sqrt(value) * rarities[word], 0);
      return { entry, score: entry.weight * share * sum };
    });
    return scored.filter(({ score }) => score).sort((a, b) => b.score - a.score).map(({ entry }) => entry);
  }

  // Quarto would start another download for each key that is pressed before the first has ended.
  const readIndex = window.readSearchData;
  let reading, entries;
  window.readSearchData = () => (reading ??= readIndex().catch(error => {
    reading = undefined;
    throw error;
  }));

  window.fuseSearch = async (query, fuse, options) => {
    entries ??= fuse.getIndex().docs.map(indexed);
    query += ` ${QUESTIONS.find(([pattern]) => pattern.test(query))?.[1] ?? ""}`;
    const stems = [...stemsOf(query)].map(stem => corrected(entries, stem));

    // Each page shows only its best section, so that several pages fit on the screen.
    const best = new Map();
    for (const { page, section } of ranked(entries, stems)) {
      if (!best.has(page) && section.href !== TASKS) best.set(page, section);
    }
    const results = [...best.values()].slice(0, options.limit).map(section => {
      const word = stems.find(stem => section.text.toLowerCase().includes(stem));
      return { ...section, text: word ? highlightMatch(word, section.text) : section.text.slice(0, 200) };
    });

    // No list of words covers every way to ask, so the table of tasks is always offered, after the first three pages.
    const tasks = entries.find(({ section }) => section.href === TASKS).section;
    results.splice(3, 0, { ...tasks, text: "Not what you wanted? This table has a page for each task." });
    return results;
  };
}
