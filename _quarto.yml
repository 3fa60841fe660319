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
          - 1_algorithm/01_pairs.ipynb
          - 1_algorithm/02_training.ipynb
          - 1_algorithm/03_heap.ipynb
          - 1_algorithm/04_splitting.ipynb
          - 1_algorithm/05_model.ipynb
          - 1_algorithm/06_added.ipynb
          - 1_algorithm/07_pipeline.ipynb
      - section: Make it fast
        contents:
          - 1_algorithm/11_costs.ipynb
          - section: The file and the interface
            contents:
              - 2_engine/01_layout.ipynb
              - 2_engine/02_base.ipynb
              - 2_engine/03_parse.ipynb
          - section: Splitting
            contents:
              - 2_engine/04_unicode.ipynb
              - 2_engine/05_split.ipynb
              - 2_engine/06_blocks.ipynb
          - section: Merging
            contents:
              - 2_engine/07_heap.ipynb
              - 2_engine/08_scan.ipynb
              - 2_engine/09_trie.ipynb
              - 2_engine/10_seams.ipynb
          - section: Encoding and decoding
            contents:
              - 2_engine/11_load.ipynb
              - 2_engine/12_added.ipynb
              - 2_engine/13_cache.ipynb
              - 2_engine/14_encoder.ipynb
              - 2_engine/15_queue.ipynb
              - 2_engine/16_encode.ipynb
              - 2_engine/17_decode.ipynb
              - 2_engine/18_cuts.ipynb
          - section: Training
            contents:
              - 2_engine/19_count.ipynb
              - 2_engine/20_train.ipynb
              - 2_engine/21_train_start.ipynb
      - section: Ship it
        contents:
          - 4_tokenizer/19_tokenizer.ipynb
          - 3_formats/03_c.ipynb
          - 3_formats/04_main.ipynb
          - 4_tokenizer/21_checking.ipynb
      - section: Recipes
        contents:
          - 8_manual/01_folder.ipynb
          - 8_manual/05_pytorch.ipynb
          - 8_manual/02_c_program.ipynb
          - 8_manual/04_moving.ipynb
          - 8_manual/06_adapt_gpt2.ipynb
          - 8_manual/07_cluster.ipynb
      - section: Manual
        contents:
          - 8_manual/03_coming_from.ipynb
          - 8_manual/12_cli.ipynb
          - 8_manual/11_api.ipynb
          - 8_manual/08_formats.ipynb
          - 8_manual/09_limits.ipynb
          - 8_manual/10_benchmarks.ipynb
          - 8_manual/18_architecture.ipynb
      - section: Research
        contents:
          - 5_research/01_anatomy.ipynb
          - 5_research/02_extending.ipynb
          - 5_research/03_superwords.ipynb
          - 5_research/04_pruning.ipynb
          - 1_algorithm/10_dropout.ipynb
          - 5_research/06_evaluation.ipynb
          - 5_research/07_showing.ipynb
          - 5_research/08_explaining.ipynb
          - 5_research/09_plots.ipynb
      - section: Other tokenizers
        contents:
          - 4_tokenizer/20_classic.ipynb
          - 7_lexical/02_words.ipynb
          - 7_lexical/03_word_vocab.ipynb
          - 7_lexical/04_characters.ipynb
          - 7_lexical/05_lexer.ipynb
          - 7_lexical/06_operators.ipynb
          - 7_lexical/07_hf.ipynb
          - 1_algorithm/09_protocol.ipynb
      - section: The rest of the source
        contents:
          - section: Corpora
            contents:
              - 4_tokenizer/01_corpus.ipynb
              - 4_tokenizer/02_finding.ipynb
              - 4_tokenizer/03_options.ipynb
              - 4_tokenizer/04_decoding.ipynb
              - 4_tokenizer/05_plain.ipynb
              - 4_tokenizer/06_records.ipynb
              - 4_tokenizer/07_tables.ipynb
              - 4_tokenizer/08_sampling.ipynb
              - 4_tokenizer/09_dividing.ipynb
          - section: Counting and encoding
            contents:
              - 4_tokenizer/10_memory.ipynb
              - 4_tokenizer/11_workers.ipynb
              - 4_tokenizer/12_counting.ipynb
              - 4_tokenizer/13_counts.ipynb
              - 4_tokenizer/14_jobs.ipynb
              - 4_tokenizer/15_training.ipynb
              - 4_tokenizer/16_batch.ipynb
              - 4_tokenizer/17_encoding.ipynb
              - 4_tokenizer/18_alignment.ipynb
          - section: Shards and datasets
            contents:
              - 6_data/01_shards.ipynb
              - 6_data/02_layouts.ipynb
              - 6_data/03_manifest.ipynb
              - 6_data/04_runs.ipynb
              - 6_data/05_writer.ipynb
              - 6_data/06_checkpoints.ipynb
              - 6_data/07_shuffling.ipynb
              - 6_data/08_dataset.ipynb
              - 6_data/09_sentence_piece.ipynb
              - 6_data/10_wiki.ipynb
          - section: File formats
            contents:
              - 3_formats/01_formats.ipynb
              - 3_formats/02_native.ipynb
              - 3_formats/05_pap.ipynb
              - 3_formats/06_spelling.ipynb
              - 3_formats/07_patterns.ipynb
              - 3_formats/08_ranks.ipynb
              - 3_formats/09_tiktoken.ipynb
              - 3_formats/10_hf_steps.ipynb
              - 3_formats/11_hf_config.ipynb
              - 3_formats/12_hf.ipynb
              - 3_formats/13_gguf_layout.ipynb
              - 3_formats/14_gguf.ipynb
              - 3_formats/15_hub.ipynb
              - 3_formats/16_minbpe.ipynb
          - section: Checking
            contents:
              - 4_tokenizer/22_report.ipynb
              - 4_tokenizer/23_compiled.ipynb
              - 4_tokenizer/24_libraries.ipynb
              - 4_tokenizer/25_llama_cpp.ipynb
          - section: The binding
            contents:
              - 2_engine/22_binding.ipynb
              - 2_engine/23_binding_calls.ipynb
              - 2_engine/24_binding_decoding.ipynb
              - 2_engine/25_binding_training.ipynb
              - 2_engine/26_engine.ipynb
          - section: Commands
            contents:
              - 8_manual/13_options.ipynb
              - 8_manual/14_commands.ipynb
              - 8_manual/15_data_commands.ipynb
              - 8_manual/16_research_commands.ipynb
              - 8_manual/17_main.ipynb
          - section: Small parts
            contents:
              - 1_algorithm/08_reference.ipynb
              - 5_research/05_tables.ipynb
              - 7_lexical/01_tables.ipynb
              - 9_support/01_errors.ipynb
              - 9_support/02_files.ipynb
              - 9_support/03_progress.ipynb
              - 9_support/04_parallel.ipynb
              - 9_support/05_display.ipynb
              - 9_support/06_signatures.ipynb
              - 9_support/09_package.ipynb
