# The site's configuration. nbdev looks only in nbs/, where a stub points here. Paths are relative to nbs/.
format:
  html:
    theme:
      light: cosmo
      dark: darkly
    css: styles.css
    toc: true
    code-copy: true
    code-overflow: scroll
    html-math-method: mathml
    grid:
      body-width: 1000px

website:
  title: bpe_nbdev
  page-navigation: true
  search: true
  navbar:
    background: primary
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - text: Start here
        href: index.ipynb
      - section: Learn BPE
        contents:
          - 01_core/01_pairs.ipynb
          - 01_core/02_training.ipynb
          - 01_core/03_heap.ipynb
          - 01_core/04_splitting.ipynb
          - 01_core/05_model.ipynb
          - 01_core/06_added.ipynb
          - 01_core/07_pipeline.ipynb
          - section: Going further
            contents:
              - 01_core/08_dropout.ipynb
              - 01_core/09_native_file.ipynb
              - 01_core/10_features.ipynb
              - 01_core/11_protocol.ipynb
      - section: Make it fast
        contents:
          - 02_csrc/01_costs.ipynb
          - section: The interface and the file
            contents:
              - 02_csrc/02_base.ipynb
              - 02_csrc/03_parse.ipynb
          - section: Splitting
            contents:
              - 02_csrc/04_unicode.ipynb
              - 02_csrc/05_split.ipynb
              - 02_csrc/06_blocks.ipynb
              - 02_csrc/07_splitter.ipynb
          - section: Merging
            contents:
              - 02_csrc/08_heap.ipynb
              - 02_csrc/09_lanes.ipynb
              - 02_csrc/10_trie.ipynb
              - 02_csrc/11_seams.ipynb
          - section: Encoding and decoding
            contents:
              - 02_csrc/12_load.ipynb
              - 02_csrc/13_added.ipynb
              - 02_csrc/14_cache.ipynb
              - 02_csrc/15_encoder.ipynb
              - 02_csrc/16_queue.ipynb
              - 02_csrc/17_encode.ipynb
              - 02_csrc/18_decode.ipynb
              - 02_csrc/19_cuts.ipynb
          - section: Training
            contents:
              - 02_csrc/20_count.ipynb
              - 02_csrc/21_train.ipynb
              - 02_csrc/22_train_start.ipynb
          - section: The binding
            contents:
              - 02_csrc/23_binding.ipynb
              - 02_csrc/24_binding_encoding.ipynb
              - 02_csrc/25_binding_decoding.ipynb
              - 02_csrc/26_binding_training.ipynb
      - section: The tokenizer
        contents:
          - 03_tokenizer/01_tokenizer.ipynb
          - 03_tokenizer/02_classic.ipynb
          - 03_tokenizer/03_reference.ipynb
          - 03_tokenizer/04_package.ipynb
      - section: Ship it
        contents:
          - section: Formats
            contents:
              - 04_formats/01_formats.ipynb
              - 04_formats/02_c.ipynb
              - 04_formats/03_main.ipynb
              - 04_formats/04_native.ipynb
              - 04_formats/05_pap.ipynb
              - 04_formats/06_spelling.ipynb
              - 04_formats/07_patterns.ipynb
              - 04_formats/08_ranks.ipynb
              - 04_formats/09_tiktoken.ipynb
              - 04_formats/10_hf_steps.ipynb
              - 04_formats/11_hf_config.ipynb
              - 04_formats/12_hf.ipynb
              - 04_formats/13_gguf_layout.ipynb
              - 04_formats/14_gguf.ipynb
              - 04_formats/15_hub.ipynb
              - 04_formats/16_minbpe.ipynb
          - section: The cross-check
            contents:
              - 05_checking/01_checking.ipynb
              - 05_checking/02_report.ipynb
              - 05_checking/03_compiled.ipynb
              - 05_checking/04_libraries.ipynb
              - 05_checking/05_llama_cpp.ipynb
      - section: Recipes
        contents:
          - 06_recipes/01_folder.ipynb
          - 06_recipes/02_pytorch.ipynb
          - 06_recipes/03_c_program.ipynb
          - 06_recipes/04_moving.ipynb
          - 06_recipes/05_adapt_gpt2.ipynb
          - 06_recipes/06_cluster.ipynb
      - section: Manual
        contents:
          - 07_manual/01_coming_from.ipynb
          - 07_manual/02_glossary.ipynb
          - 07_manual/03_command_line.ipynb
          - 07_manual/04_api.ipynb
          - 07_manual/05_formats.ipynb
          - 07_manual/06_limits.ipynb
          - 07_manual/07_benchmarks.ipynb
          - 07_manual/08_architecture.ipynb
      - section: Research
        contents:
          - 08_research/01_anatomy.ipynb
          - 08_research/02_extending.ipynb
          - 08_research/03_superwords.ipynb
          - 08_research/04_pruning.ipynb
          - 08_research/05_showing.ipynb
          - 08_research/06_explaining.ipynb
      - section: Evaluation
        contents:
          - 09_evaluation/01_evaluation.ipynb
          - 09_evaluation/02_plots.ipynb
          - 09_evaluation/03_tables.ipynb
      - section: Training data
        contents:
          - 10_data/01_shards.ipynb
          - 10_data/02_layouts.ipynb
          - 10_data/03_manifest.ipynb
          - 10_data/04_runs.ipynb
          - 10_data/05_writer.ipynb
          - 10_data/06_checkpoints.ipynb
          - 10_data/07_shuffling.ipynb
          - 10_data/08_dataset.ipynb
          - 10_data/09_sentence_piece.ipynb
          - 10_data/10_wiki.ipynb
      - section: Other tokenizers
        contents:
          - 12_lexical/01_words.ipynb
          - 12_lexical/02_word_vocab.ipynb
          - 12_lexical/03_characters.ipynb
          - 12_lexical/04_lexer.ipynb
          - 12_lexical/05_operators.ipynb
          - 12_lexical/06_hf.ipynb
          - 12_lexical/07_tables.ipynb
      - section: The rest of the source
        contents:
          - section: Corpora
            contents:
              - 13_corpus/01_corpus.ipynb
              - 13_corpus/02_finding.ipynb
              - 13_corpus/03_options.ipynb
              - 13_corpus/04_compression.ipynb
              - 13_corpus/05_decoding.ipynb
              - 13_corpus/06_plain.ipynb
              - 13_corpus/07_records.ipynb
              - 13_corpus/08_json_records.ipynb
              - 13_corpus/09_tables.ipynb
              - 13_corpus/10_columns.ipynb
              - 13_corpus/11_sampling.ipynb
              - 13_corpus/12_dividing.ipynb
          - section: The engine, from Python
            contents:
              - 14_engine/01_engine.ipynb
              - 14_engine/02_jobs.ipynb
              - 14_engine/03_encoding.ipynb
              - 14_engine/04_batch.ipynb
              - 14_engine/05_alignment.ipynb
              - 14_engine/06_memory.ipynb
              - 14_engine/07_workers.ipynb
              - 14_engine/08_counting.ipynb
              - 14_engine/09_piece_counts.ipynb
              - 14_engine/10_training.ipynb
          - section: Commands
            contents:
              - 15_cli/01_cli.ipynb
              - 15_cli/02_options.ipynb
              - 15_cli/03_commands.ipynb
              - 15_cli/04_data.ipynb
              - 15_cli/05_vocabularies.ipynb
              - 15_cli/06_main.ipynb
          - section: Small parts
            contents:
              - 16_support/01_errors.ipynb
              - 16_support/02_files.ipynb
              - 16_support/03_json_files.ipynb
              - 16_support/04_progress.ipynb
              - 16_support/05_parallel.ipynb
              - 16_support/06_display.ipynb
              - 16_support/07_signatures.ipynb
              - 16_support/08_aliases.ipynb
