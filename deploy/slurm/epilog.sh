#!/bin/sh
# A Slurm Epilog: leaves an MPI job's profiles, and a summary of them, in mpitrace-JOB_ID/ below
# the job's working folder. See docs/slurm.md.
mpitrace=/opt/mpitrace/bin/mpitrace
spool=/var/spool/mpitrace
PATH=/usr/sbin:/usr/bin:/sbin:/bin

# Runs as the job's owner, so that a link in their folder leads nowhere that they could not write.
leave_summary() {
    profiles=$1 folder=$2
    mkdir -p "$folder" && cp "$profiles"/*.json "$folder" && cd "$folder" || return

    # Every node does this at about the same time. The last to arrive sums up for all.
    sleep 1
    # shellcheck disable=SC2012 # The agent's file names hold no white space.
    [ -e "$profiles/$(ls -t -- *.json | head -n 1)" ] || return
    {
        "$mpitrace" diagnose .
        echo
        "$mpitrace" report .
    } >".summary.$$" 2>&1
    mv ".summary.$$" summary.txt
}

is_pending() {
    set -- "$profiles"/.*.pending
    [ -e "$1" ]
}

if [ "${1:-}" = --as-owner ]; then
    leave_summary "$2" "$3"
    exit
fi

# All components of a heterogeneous job go by its leader's id.
job=${SLURM_HET_JOB_ID:-$SLURM_JOB_ID}
profiles=$spool/$SLURM_JOB_UID/$job
[ -d "$profiles" ] && [ -n "${SLURM_JOB_WORK_DIR:-}" ] || exit 0
waits=0
while is_pending && [ $((waits += 1)) -le 100 ]; do sleep 0.1; done

# The owner may not be able to read this file, so it comes on standard input.
timeout --kill-after=5 60 \
    setpriv --reuid="$SLURM_JOB_UID" --regid="$SLURM_JOB_GID" --init-groups env -i \
    sh -s -- --as-owner "$profiles" "$SLURM_JOB_WORK_DIR/mpitrace-$job" \
    <"$0" >/dev/null 2>&1

# Any other status would drain the node.
exit 0
