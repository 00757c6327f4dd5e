#!/bin/sh
# A Slurm Prolog: brings the agent back if it is down, so that the job is traced. See docs/slurm.md.
PATH=/usr/sbin:/usr/bin:/sbin:/bin

# An agent that an administrator has disabled stays down, and the job does not wait for it.
if timeout 5 systemctl --quiet is-enabled mpitrace-agent.service 2>/dev/null; then
    timeout 5 systemctl --no-block start mpitrace-agent.service
fi

# Any other status would drain the node.
exit 0
