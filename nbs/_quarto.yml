# The configuration is ../_quarto.yml.
project:
  type: website
  output-dir: _docs
metadata-files: [../_quarto.yml]
