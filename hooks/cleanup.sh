#!/bin/sh
# The completed hook gets the job's folders in front of its PATH, and the runner gives hooks no time limit.
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
exec timeout -k 10 1800 /bin/sh "${0%/*}/../launcher/launch.sh" cleanup-workspace "$@"
