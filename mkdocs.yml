site_name: napari-wsi-trust
site_dir: build/site
strict: true
use_directory_urls: false
theme:
  name: material
  font: false  # It would be fetched from another host by each reader.
  features: [navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            show_root_heading: true
            show_source: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Getting started: [getting-started/install.md, getting-started/first-slide.md]
  - Concepts: [concepts/verdict.md, concepts/maps.md, concepts/limits.md, concepts/glossary.md]
  - How to:
      - One slide:
          - how-to/viewer.md
          - how-to/foci.md
          - how-to/challenge.md
          - how-to/rulers-and-regions.md
          - how-to/side-by-side.md
          - how-to/figure.md
          - how-to/export.md
      - Cases: [how-to/sign-out.md, how-to/worklist.md, how-to/cases.md, how-to/report.md]
      - Areas: [how-to/teach.md, how-to/measure.md]
      - Models: [how-to/validate.md, how-to/train-in-the-window.md, how-to/train.md, how-to/evaluate.md]
      - Without a window: [how-to/batch.md, how-to/cluster.md, how-to/python.md]
  - Reference:
      - reference/window.md
      - reference/commands.md
      - reference/python.md
      - reference/reasons.md
      - reference/slides.md
      - reference/sheets.md
      - reference/annotations.md
      - reference/formats.md
      - reference/classifiers.md
      - reference/encoders.md
  - Evidence:
      - evidence/starter.md
      - evidence/tcga.md
      - evidence/teaching.md
      - evidence/reading.md
      - evidence/speed.md
      - evidence/gpu.md
  - For developers:
      - developers/architecture.md
      - developers/changes.md
      - developers/rules.md
      - developers/calibration.md
      - developers/training.md
      - developers/departures.md
