# One job for every slice of the tests, on H100 and TPU runners in Kubernetes. The hardware picks the extra to install.
name: jax-kernels
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [gpu-h100, tpu-v6e]
        tests: [attention, experts, rest]
    uses: org/accel-actions/.github/workflows/accelerator-job.yml@v1
    with:
      runner: ${{ matrix.runner }}
      container: org/cuda-python:3.12
      framework: jax
      caches: jax
      cache-dir: /cache # a volume in the runners' hook template
      env: JAX_ENABLE_X64=0
      packages: -e .[{accelerator},test]
      script: pytest tests/${{ matrix.tests }}
