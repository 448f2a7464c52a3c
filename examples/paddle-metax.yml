# Builds and tests Paddle's MetaX plugin. The driver is checked before the build, and Paddle after it.
name: paddle-metax
on:
  pull_request:
    paths: ["**", "!backends/**", "backends/metax_gpu/**"]
  schedule:
    - cron: "0 2 * * *"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  test:
    runs-on: metax
    steps:
      - uses: org/accel-actions/cleanup-workspace/auto@v1
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
      - uses: org/accel-actions@v1
        with:
          accelerator: maca
          framework: none
          packages: paddlepaddle pytest pytest-xdist
      - run: backends/metax_gpu/build.sh
      - uses: org/accel-actions@v1
        with:
          framework: paddle
          packages: backends/metax_gpu/dist/*.whl
      - run: pytest -n 8 backends/metax_gpu/tests
      - run: tools/upload.sh backends/metax_gpu/dist "$FOLDER"
        env:
          FOLDER: ${{ github.event.number || 'nightly' }}/${{ github.event.pull_request.head.sha || github.sha }}
          STORAGE_KEY: ${{ secrets.STORAGE_KEY }}
