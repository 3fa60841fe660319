# The site's configuration. nbdev looks only in nbs/, where a stub points here. Paths are relative to nbs/.
format:
  html:
    theme:
      light: [cosmo, theme.scss]
      dark: [darkly, theme.scss]
    respect-user-color-scheme: true
    css: styles.css
    include-in-header:
      text: <link rel="icon" href="data:,"> # or browsers ask the top of the host for one
    toc: true
    code-copy: true
    code-overflow: scroll
    html-math-method: mathml
    grid:
      body-width: 1100px
      sidebar-width: 210px
      margin-width: 160px
      gutter-width: 0.7rem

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
      - 03_tokenizer/01_tokenizer.ipynb
      - section: Recipes
        contents: 06_recipes/*.ipynb
      - section: Learn BPE
        contents:
          - 01_core/01_pairs.ipynb
          - 01_core/02_training.ipynb
          - 01_core/03_heap.ipynb
          - 01_core/04_splitting.ipynb
          - 01_core/05_model.ipynb
          - 01_core/06_added.ipynb
          - 01_core/07_pipeline.ipynb
          - 01_core/20_one_page.ipynb
          - 01_core/21_practice.ipynb
          - 01_core/22_effects.ipynb
          - section: Going further
            contents:
              - 01_core/08_normalizing.ipynb
              - 01_core/09_characters.ipynb
              - 01_core/10_dropout.ipynb
      - section: Make it fast
        contents:
          - 02_csrc/01_costs.ipynb
          - 02_csrc/02_base.ipynb
          - 02_csrc/04_unicode.ipynb
          - 02_csrc/05_split.ipynb
          - 02_csrc/06_vectors.ipynb
          - 02_csrc/07_blocks.ipynb
          - 01_core/14_split_tables.ipynb
          - 01_core/15_machines.ipynb
          - 02_csrc/08_tables.ipynb
          - 02_csrc/10_heap.ipynb
          - 02_csrc/11_lanes.ipynb
          - 02_csrc/12_trie.ipynb
          - 02_csrc/13_seams.ipynb
          - 02_csrc/14_sweeps.ipynb
          - 02_csrc/15_joins.ipynb
          - 02_csrc/19_cache.ipynb
          - 02_csrc/19_cache_keys.ipynb
          - 02_csrc/21_queue.ipynb
          - 02_csrc/21_queue_phrases.ipynb
          - 02_csrc/24_cuts.ipynb
          - 02_csrc/27_train.ipynb
          - 02_csrc/28_train_start.ipynb
      - section: Ideas around it
        contents:
          - 09_analysis/01_evaluation.ipynb
          - 08_training/07_extending.ipynb
          - 08_training/08_pruning.ipynb
          - 08_training/09_superwords.ipynb
          - 01_core/24_parity.ipynb
          - 08_training/10_fairness.ipynb
          - 08_training/11_over_characters.ipynb
          - 04_formats/08_ranks.ipynb
          - 04_formats/19_scores.ipynb
          - 14_engine/16_healing.ipynb
          - 11_chat/06_masks.ipynb
          - 10_data/11_packing.ipynb
          - 10_data/07_shuffling.ipynb
          - 14_engine/02_jobs.ipynb
          - 14_engine/03_runner.ipynb
      - section: Reference
        contents:
          - 07_manual/01_coming_from.ipynb
          - 07_manual/10_drop_in.ipynb
          - 07_manual/04_api.ipynb
          - 07_manual/03_command_line.ipynb
          - 07_manual/11_corpus.ipynb
          - 07_manual/17_splits.ipynb
          - 07_manual/12_shards.ipynb
          - 07_manual/15_datasets.ipynb
          - 07_manual/14_conversations.ipynb
          - 07_manual/05_formats.ipynb
          - 07_manual/06_models.ipynb
          - 07_manual/13_native_file.ipynb
          - 07_manual/16_other_tokenizers.ipynb
          - 07_manual/07_limits.ipynb
          - 07_manual/08_benchmarks.ipynb
          - 07_manual/02_glossary.ipynb
          - 07_manual/09_architecture.ipynb
          - 07_manual/changelog.qmd
      # Every other notebook, folder by folder. `!(01|02)` leaves out those numbers, which are listed above.
      # Quarto crashes on a pattern that matches nothing.
      - section: Source
        contents:
          - section: core
            contents: 01_core/**/!(01|02|03|04|05|06|07|08|09|10|14|15|20|21|22|24)*.ipynb
          - section: csrc
            contents: 02_csrc/**/!(01|02|04|05|06|07|08|10|11|12|13|14|15|19|21|24|27|28)*.ipynb
          - section: The top level
            contents: 03_tokenizer/**/!(01)*.ipynb
          - section: formats
            contents: 04_formats/**/!(08|19)*.ipynb
          - section: checking
            contents: 05_checking/*.ipynb
          - section: training
            contents: 08_training/**/!(07|08|09|10|11)*.ipynb
          - section: analysis
            contents: 09_analysis/**/!(01)*.ipynb
          - section: data
            contents: 10_data/**/!(07|11)*.ipynb
          - section: chat
            contents: 11_chat/**/!(06)*.ipynb
          - section: lexical
            contents: 12_lexical/*.ipynb
          - section: corpus
            contents: 13_corpus/*.ipynb
          - section: engine
            contents: 14_engine/**/!(02|03|16)*.ipynb
          - section: cli
            contents: 15_cli/*.ipynb
          - section: support
            contents: 16_support/*.ipynb
          - section: drop_in
            contents: 17_drop_in/*.ipynb
