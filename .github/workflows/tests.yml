name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # Weekly, to meet a new torch or napari before users do.
    - cron: "17 4 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        qt: [pyqt6]
        python: ["3.13"]
        include:
          - { os: ubuntu-latest, qt: pyqt5, python: "3.11" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      HF_HOME: ${{ github.workspace }}/.cache/huggingface
      OMP_NUM_THREADS: "1"
      OPENBLAS_NUM_THREADS: "1"
    steps:
      - name: Keep line endings as they are stored
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Keep the encoder between runs
        uses: actions/cache@v4
        with:
          path: .cache/huggingface
          key: encoder-${{ runner.os }}-${{ hashFiles('napari_wsi_trust/encoder/presets.py') }}
      - name: Provide a display with OpenGL
        uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - name: Spare Linux the gigabytes of CUDA
        if: runner.os == 'Linux'
        run: python -m pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
      - run: python -m pip install --editable ".[${{ matrix.qt }},test]"
      - run: wsi-trust doctor
      - name: Tests without a window
        run: pytest -q
      - name: Tests with a window
        if: ${{ !cancelled() }}
        run: pytest -q tests/viewer
      - name: Style, types and layers
        if: ${{ !cancelled() && matrix.qt == 'pyqt5' }}
        run: |
          ruff check .
          ruff format --check .
          mypy
          lint-imports --no-cache
