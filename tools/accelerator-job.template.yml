name: accelerator-job

on:
  workflow_call:
    inputs:
      runner:
        description: A runner label, or a JSON list of labels.
        type: string
        required: true
      script:
        description: The job's own commands.
        type: string
        required: true
      before-script:
        description: Commands to run after the checkout and before the environment is prepared.
        type: string
        default: ""
      container:
        description: The image to run the job in. If empty, it runs on the host.
        type: string
        default: ""
      container-options:
        description: Options for `docker create`, such as `--gpus all`.
        type: string
        default: ""
      submodules:
        description: "`true` or `recursive` to check out submodules too."
        type: string
        default: "false"
      artifact-path:
        description: Files to upload when the script ends, even after a failure.
        type: string
        default: ""
      artifact-name:
        description: The artifact's name, which must differ between jobs. If empty, one is made from the job's id.
        type: string
        default: ""
      timeout-minutes:
        description: Minutes that the whole job may take.
        type: number
        default: 360
      # generated: inputs
    secrets:
      wheels-token:
        description: A token that can read wheels-repository. If empty, the job's own.
        required: false
      registry-username:
        description: The user for the image's registry.
        required: false
      registry-password:
        description: That user's password.
        required: false
    outputs:
      # generated: outputs

permissions:
  contents: read

jobs:
  job:
    name: ${{ inputs.accelerator }}
    runs-on: ${{ startsWith(inputs.runner, '[') && fromJSON(inputs.runner) || inputs.runner }}
    timeout-minutes: ${{ inputs.timeout-minutes }}
    container:
      image: ${{ inputs.container }} # zizmor: ignore[unpinned-images] the caller chooses and pins it
      options: ${{ inputs.container-options }}
      # The runner refuses an empty username or password, but takes an empty mapping.
      credentials: ${{ fromJSON(secrets.registry-password && format('{{"username":{0},"password":{1}}}', toJSON(secrets.registry-username), toJSON(secrets.registry-password)) || '{}') }}
    outputs:
      # generated: job-outputs
    steps:
      - name: Clean the workspace, now and when the job ends
        uses: $/cleanup-workspace/auto
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: ${{ inputs.submodules }}
      - name: Run before-script
        if: inputs.before-script != ''
        shell: sh
        env:
          ACCEL_SCRIPT: ${{ inputs.before-script }}
        run: |
          command -v bash >/dev/null || exec sh -ec "$ACCEL_SCRIPT"
          exec bash --noprofile --norc -eo pipefail -c "$ACCEL_SCRIPT"
      - name: Prepare and verify
        id: prepare
        uses: $/
        with:
          # generated: with
          wheels-token: ${{ secrets.wheels-token || github.token }}
      - name: Run script
        shell: sh
        env:
          ACCEL_SCRIPT: ${{ inputs.script }}
          DEVICE_COUNT: ${{ steps.prepare.outputs.device-count }}
          DEVICE_REPORT: ${{ steps.prepare.outputs.report }}
        run: |
          command -v bash >/dev/null || exec sh -ec "$ACCEL_SCRIPT"
          exec bash --noprofile --norc -eo pipefail -c "$ACCEL_SCRIPT"
      - if: always() && inputs.artifact-path != ''
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.artifact-name || format('artifact-{0}', job.check_run_id) }}
          path: ${{ inputs.artifact-path }}
