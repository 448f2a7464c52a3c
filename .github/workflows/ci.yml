name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      matrix:
        python: ["3.8", "3.14"]
    uses: $/.github/workflows/accelerator-job.yml
    with:
      runner: ubuntu-latest
      accelerator: none
      python-version: ${{ matrix.python }}
      script: make test

  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: $/setup-accelerator
        with:
          accelerator: none
          python-version: "3.12"
          conda-packages: actionlint shellcheck
          conda-channels: conda-forge nodefaults
      - run: make lint

  root-action:
    runs-on: ubuntu-latest
    steps:
      - uses: $/
        with:
          accelerator: cpu
          packages: jax
      - run: python -c "import jax"

  each-action:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    container: python:3.8-slim # zizmor: ignore[unpinned-images] any image with the oldest Python will do
    steps:
      - uses: $/cleanup-workspace/auto
      - uses: $/setup-accelerator
        with:
          accelerator: cpu
      - run: python -m pip wheel --no-deps --wheel-dir release six
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: source
          persist-credentials: false
      - name: Serve that wheel as a release
        run: |
          python source/tests/support/github.py --port 8765 --repository org/wheels --tag v1 --token dummy release >url &
          until [ -s url ]; do sleep 1; done
      - name: Fetch it with the command, since a step cannot change an action's GITHUB_API_URL
        run: |
          GITHUB_API_URL=http://127.0.0.1:8765 sh source/launcher/launch.sh fetch-wheels \
            --repository org/wheels --token dummy --wheels six --install
          python -c "import six"
      - uses: $/verify-device
      - id: cuda
        uses: $/verify-device
        continue-on-error: true
        with:
          accelerator: cuda
      - run: test "$CAUSE" = no-device
        env:
          CAUSE: ${{ steps.cuda.outputs.cause }}
      - uses: $/cleanup-workspace
      - run: test -z "$(ls -A)"
