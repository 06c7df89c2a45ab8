# The manual as a site: pip install ".[docs]" && mkdocs serve
site_name: selfprobe
strict: true
use_directory_urls: false  # so that the site also opens from a folder
hooks: [docs/tools/site_root.py]
theme:
  name: material
  font: false  # nothing is fetched from elsewhere
  features: [content.code.copy, navigation.sections, navigation.footer]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: |  # assets/ is the theme's own
  /*
  !/README.md
  !/CHANGELOG.md
  !/LICENSE
  !/CITATION.cff
  !/assets/
  !/docs/
  !/protocols/
  !/datasets/
  !/results/
  !/tests/
  /docs/tools/
  /results/*
  !/results/README.md
  !/results/gallery/
  !/results/injection/
  !/results/pilot/
  !/results/notebooks/
  !/results/reference/
  !/results/writing/
  !/results/routes/
  !/results/standard/
  !/results/exploratory/
  /tests/*
  !/tests/ndif/
  /tests/ndif/*
  !/tests/ndif/README.md
  __pycache__/
  .selfprobe/
  *.nc
not_in_nav: |
  /datasets/README.md
  /protocols/spe/README.md
  /results/standard/table.md
  /results/standard/plan.md
  /results/standard/afterwards.md
  /tests/ndif/README.md
nav:
  - Home: README.md
  - Start:
      - Tutorial: docs/tutorial.md
      - Findings: docs/findings.md
      - Gallery: docs/gallery.md
      - From SPE and EchoState: docs/porting.md
  - Guides:
      - Running: docs/running.md
      - Protocols: docs/protocols.md
      - Steering: docs/steering.md
      - Concept injection: docs/injection.md
      - Thinking and copying: docs/writing.md
      - How it reports: docs/routes.md
      - Concepts: docs/concepts.md
      - Doses: docs/doses.md
      - Training: docs/training.md
      - Audits and verdicts: docs/verdicts.md
      - The standard study: docs/standard.md
      - The cube and its trials: docs/cube.md
      - Figures, tables and reports: docs/presenting.md
      - Models: docs/models.md
      - GPUs: docs/gpus.md
      - NDIF: docs/ndif.md
      - Scaling up: docs/scaling.md
      - Extending: docs/extending.md
      - Traces: docs/traces.md
  - Reference:
      - Python: docs/reference.md
      - Glossary: docs/glossary.md
      - Measurements: docs/measurements.md
      - Stored results: results/README.md
      - Changelog: CHANGELOG.md
  - Internals:
      - Architecture: docs/architecture.md
      - The engine: docs/engine.md
