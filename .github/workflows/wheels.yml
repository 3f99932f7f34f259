name: wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        include:
          - { name: aarch64, python: "3.11", arguments: aarch64 }
          - { name: aarch64-py310, python: "3.10", arguments: aarch64 --python 3.10 }
          - { name: armv7l, python: "3.11", arguments: armv7l }
          - { name: x86_64, python: "3.11", arguments: x86_64 }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python cross/build.py ${{ matrix.arguments }} --werror
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build # also builds a wheel from the sdist, which shows that it is complete
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz

  arm:
    needs: build
    runs-on: ubuntu-24.04-arm
    strategy:
      fail-fast: false
      matrix:
        include:
          - { wheel: aarch64-py310, python: "3.10" }
          - { wheel: aarch64, python: "3.11" }
          - { wheel: aarch64, python: "3.13" }
    env:
      ORT_DISABLE_TELEMETRY: 1
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: ${{ matrix.wheel }}
          path: dist
      - name: Install the wheel in place of the source
        run: |
          sudo apt-get update
          sudo apt-get install --yes pocl-opencl-icd
          python -m pip install 'pip>=25.1'
          pip install --group test --group bench dist/*.whl
          mv armrt "$RUNNER_TEMP/source"
      - run: pytest -q -n auto
      - run: pytest bench --benchmark-json=benchmark.json
      - uses: actions/upload-artifact@v4
        with:
          name: benchmark-${{ matrix.python }}
          path: benchmark.json
