site_name: revpref
theme: {name: readthedocs, highlightjs: false, navigation_depth: 3}
plugins:
  - search
  - include-markdown
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_source: false
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
nav:
  - index.md
  - Simulation studies: [tutorial.md, scenarios.md, markets.md, laboratory.md, custom-agents.md, learning.md]
  - Your own data: [market-data.md, real-shops.md, data-files.md, demand-model.md, menus.md, consumers.md, routing.md]
  - Methods: [fitting.md, minimizing.md, mathematics.md, worlds.md, benchmarks.md]
  - Reference: [api.md, scenario-keys.md, architecture.md]
