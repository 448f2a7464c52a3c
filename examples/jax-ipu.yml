# JAX on Graphcore's IPU model, with the private jaxlib wheel that matches each image's SDK.
name: jax-ipu
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        sdk: [3.2.0, 3.3.0]
    uses: org/accel-actions/.github/workflows/accelerator-job.yml@v1
    secrets:
      wheels-token: ${{ secrets.WHEELS_TOKEN }}
    with:
      runner: self-hosted
      container: graphcore/pytorch:${{ matrix.sdk }}-ubuntu-20.04
      accelerator: ipu
      sdk-version: ${{ matrix.sdk }}
      simulated-devices: 2
      framework: jax
      env: JAX_IPU_MODEL_NUM_TILES=16
      wheels: jaxlib
      wheels-repository: org/jax-ipu
      packages: . numpy==1.23.5 scipy etils pytest
      script: pytest tests
