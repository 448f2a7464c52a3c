name: release

on:
  workflow_dispatch:
    inputs:
      tag:
        description: The release, such as v1.2.3
        required: true
      roll-back:
        description: Only move the major tag, to this earlier release
        type: boolean

permissions: {}

concurrency: release

jobs:
  release:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    permissions:
      contents: write # to push the tags and make the GitHub Release
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: true
          # GitHub can refuse the job's own token a tag that moves across a change to .github/workflows.
          token: ${{ secrets.RELEASE_TOKEN || github.token }}
      - run: python3 tools/release.py "$TAG" ${ROLL_BACK:+--roll-back}
        env:
          GH_TOKEN: ${{ secrets.RELEASE_TOKEN || github.token }}
          TAG: ${{ inputs.tag }}
          ROLL_BACK: ${{ inputs.roll-back || '' }}
          GIT_AUTHOR_NAME: github-actions[bot]
          GIT_AUTHOR_EMAIL: github-actions[bot]@users.noreply.github.com
          GIT_COMMITTER_NAME: github-actions[bot]
          GIT_COMMITTER_EMAIL: github-actions[bot]@users.noreply.github.com
