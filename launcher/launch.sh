#!/bin/sh
# Finds a Python and becomes it, so that a cancelled job's signals reach us. It uses shell built-ins only.
case $0 in */*) here=${0%/*} ;; *) here=. ;; esac
arguments=$*

fail() {
  [ "${GITHUB_ACTIONS:-}" = true ] && prefix=::error:: || prefix='Error: '
  echo "$prefix$1" >&2
  # So that `eval` of our output fails too.
  case " $arguments " in *" --json "* | *" --action "*) ;; *) [ -t 1 ] || echo '(exit 1)' ;; esac
  exit 1
}

# There launch.py could not even import what it needs.
[ "${OS:-}" != Windows_NT ] || fail 'Windows is not supported (unsupported-platform): use a Linux runner.'

# Without bundled libraries, as on the main branch, the Python also needs a pip to install them.
check='import sys, _ctypes, _ssl, zlib; assert sys.version_info >= (3, 8)'
needs='Python 3.8 or newer'
site=-S
if [ ! -d "$here/../libraries" ]; then
  check="$check; from importlib.machinery import PathFinder as p; assert p.find_spec('pip') or p.find_spec('ensurepip')"
  needs="$needs with pip"
  site=-s
fi

# The system's Python comes first: the one on PATH may live in the workspace that we are about to empty.
launch_first_usable() {
  for python in "${ACCEL_ACTIONS_LAUNCHER_PYTHON:-}" /usr/bin/python3 python3 python /usr/local/bin/python3 \
    python3.15 python3.14 python3.13 python3.12 python3.11 python3.10 python3.9 python3.8 \
    /opt/conda/bin/python3 "${RUNNER_TOOL_CACHE:-/opt/hostedtoolcache}"/Python/3.*/*/bin/python3; do
    if [ -n "$python" ] && "$python" -I -B "$site" -c "$check" >/dev/null 2>&1; then
      exec "$python" -I -S -B "$here/launch.py" "$@"
    fi
  done
}

# The job's libraries can break a Python, so try without them first. launch.py puts them back for the job's tools.
ACCEL_ACTIONS_JOB_LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-} ACCEL_ACTIONS_JOB_LD_PRELOAD=${LD_PRELOAD:-}
export ACCEL_ACTIONS_JOB_LD_LIBRARY_PATH ACCEL_ACTIONS_JOB_LD_PRELOAD
unset LD_LIBRARY_PATH LD_PRELOAD
launch_first_usable "$@"
if [ -n "$ACCEL_ACTIONS_JOB_LD_LIBRARY_PATH" ]; then
  export LD_LIBRARY_PATH="$ACCEL_ACTIONS_JOB_LD_LIBRARY_PATH"
  launch_first_usable "$@"
fi

fail "accel-actions needs $needs: install it on the runner or in the job's image."
