name: run-script
description: Runs a script of accelerator-job.yml with that workflow's secret variables. It is not for other callers.
inputs:
  script:
    description: The commands.
  script-env:
    description: Secret `NAME=value` lines.
runs:
  using: composite
  steps:
    - shell: sh
      env:
        ACCEL_SCRIPT: ${{ inputs.script }}
        ACCEL_SCRIPT_ENV: ${{ inputs.script-env }}
      run: exec /bin/sh "$GITHUB_ACTION_PATH/run.sh"
