site_name: keras-slstm
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warnings: false}
            members_order: source
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - cells.md
  - trees.md
  - tasks.md
  - data.md
  - models.md
  - text.md
  - custom-cells.md
  - backends.md
  - serving.md
  - runtimes.md
  - distribution.md
  - results.md
  - performance.md
  - engine.md
  - migrating.md
  - api.md
