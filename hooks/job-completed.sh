#!/bin/sh
# For ACTIONS_RUNNER_HOOK_JOB_COMPLETED. The job's result stands: the next job's first pass is the gate.
/bin/sh "${0%/*}/cleanup.sh" --phase job-completed "$@" || echo "::warning::The workspace was not cleaned after this job."
