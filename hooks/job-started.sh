#!/bin/sh
# For ACTIONS_RUNNER_HOOK_JOB_STARTED. See docs/cleanup-workspace.md.
exec /bin/sh "${0%/*}/cleanup.sh" --phase job-started "$@"
