// Quarto's search finds only whole phrases. This one takes a query's words in any order and form, and ranks first
// what users look for. It replaces two functions of quarto-search.js, which still draws the results.
"use strict";

{
  // What people call a page's subject, where its title says it otherwise.
  const ALSO_CALLED = {
    "index": "install installation pip download get started setup quickstart playground demo try online visualize",
    "tokenizer/tokenizer": "tour overview encode decode save load offsets spans",
    "recipes/pretrained": "load pretrained hub huggingface existing count number tokens tokenize encode decode batch padding cost openai gpt llama offline",
    "recipes/new_tokens": "add new custom special token pad padding resize embeddings rename reserved",
    "recipes/folder": "train custom own tokenizer scratch text files directory dataset corpus build create vocab size",
    "recipes/pytorch": "pretraining pretokenize tokenize dataset dataloader shards json lines jsonl nanogpt torch gpu prepare data validation split",
    "recipes/mixture": "mix blend weight ratio sources datasets sampling",
    "recipes/cluster": "distributed dask slurm machines nodes scale huge large terabytes",
    "recipes/fine_tuning": "sft finetune supervised instruction chat template trl loss mask assistant",
    "recipes/chunking": "rag retrieval split document chunk splitter embedding context window truncate max length",
    "recipes/c_program": "export compile embed embedded cpp native standalone",
    "recipes/web_page": "run browser javascript js wasm webassembly",
    "recipes/moving": "convert export huggingface transformers gguf ollama tokenizer json",
    "recipes/adapt_gpt2": "add tokens extend expand vocabulary domain resize embeddings",
    "recipes/adapt_mistral": "add tokens expand vocabulary sentencepiece llama",
    "recipes/pruning": "prune trim reduce remove unused tokens smaller vocab size",
    "recipes/ten_languages": "multilingual fair fairness parity balanced",
    "recipes/serving": "inference server generate stream output detokenize stop strings prompt conversation history context window",
    "core/one_page": "minimal implementation scratch history origin paper",
    "core/practice": "homework exercise assignment check test implementation",
    "core/effects": "llm glitch solidgoldmagikarp strawberry letters spelling arithmetic trailing space quirks",
    "core/pairs": "tutorial learn introduction basics bpe byte pair encoding work merge",
    "core/splitting": "pretokenizer pretokenization regex pattern",
    "core/added": "bos eos pad endoftext",
    "manual/coming_from": "migrate migration switch replace equivalent huggingface transformers tiktoken minbpe",
    "manual/drop_in": "speed up faster accelerate patch replacement autotokenizer huggingface",
    "manual/glossary": "terms definitions meaning",
    "manual/command_line": "cli shell terminal",
    "manual/api": "reference functions methods arguments parameters",
    "manual/models": "supported compatible llama qwen gemma deepseek mistral",
    "manual/limits": "limitations caveats unsupported security safety platforms windows macos wordpiece unigram",
    "manual/benchmarks": "performance speed fast faster slow throughput comparison versus vs",
    "manual/architecture": "contributing develop design internals",
    "manual/changelog": "changes release notes history new version upgrade breaking",
    "analysis/evaluation": "compare tokenizers metrics fertility compression quality",
    "manual/corpus": "read input formats csv parquet jsonl gzip zip s3 huggingface dataset",
    "manual/shards": "layout bin memmap megatron llm nanogpt manifest resume",
    "manual/splits": "pretokenizer pretokenization regex pattern custom numbers",
    "manual/datasets": "dataset dataloader packing collator tensorflow keras shuffle",
    "manual/conversations": "chat template messages sharegpt alpaca tool function calling loss mask chatml",
    "manual/other_tokenizers": "word character level lexer math expression",
    "manual/native_file": "native binary format layout specification",
  };
  const PART_WEIGHTS = { "Recipes": 1.3, "Reference": 1.2, "Learn BPE": 1.1, "Make it fast": 0.9, "Source": 0.55 };
  const FILLERS = new Set(
    "a an and are can do does for from how i in into is it me my n of on s the to use want what where which why with".split(" "),
  );
  const SECTIONS_A_PAGE = 3;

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
    const stems = [...stemsOf(query)].map(stem => corrected(entries, stem)), taken = {}, results = [];
    for (const { section, page } of ranked(entries, stems)) {
      taken[page] = (taken[page] ?? 0) + 1;
      if (taken[page] > SECTIONS_A_PAGE) continue;
      const word = stems.find(stem => section.text.toLowerCase().includes(stem));
      results.push({ ...section, text: word ? highlightMatch(word, section.text) : section.text.slice(0, 200) });
      if (results.length === options.limit) break;
    }
    return results;
  };
}
