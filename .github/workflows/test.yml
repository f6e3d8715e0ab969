name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    name: ${{ matrix.env }} on ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12", "3.13", "3.14", "3.15"]
        env: [tests]
        include:
          - {os: ubuntu-latest, python: "3.11", env: "lint,isolations,oldest,bare,plugins,databases,installed"}
          - {os: macos-latest, python: "3.11", env: "oldest,bare,installed"}
          - {os: windows-latest, python: "3.11", env: "oldest,bare,installed"}
          - {os: ubuntu-latest, python: "3.14", env: coverage}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get update -q && sudo apt-get install -qy redis-server
        if: contains(matrix.env, 'databases')
      - run: python -m pip install tox
      - run: python -m tox -e "${{ matrix.env == 'tests' && format('py{0}', matrix.python) || matrix.env }}"
