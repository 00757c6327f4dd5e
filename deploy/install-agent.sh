#!/bin/sh
# Installs the agent's settings and unit, with the drop-ins that the running kernel needs.
# Run it again after a change of kernel. See docs/agent.md.
set -eu
umask 022

fail() {
    printf 'Error: %s\n%s\n' "$1" "$2" >&2
    exit 1
}

# drop_in NAME TEST...: the drop-in is there if the test passes, and otherwise not.
drop_in() {
    name=$1
    shift
    if "$@"; then
        install -D -m 644 "$source/systemd/$name" "$unit.d/$name"
        echo "This kernel needs $name."
    else
        rm -f "$unit.d/$name"
    fi
}

# Distributions backport it, so the kernel's version does not tell.
lacks_uprobe_multi() {
    case $checks in *"uprobe_multi works"*) return 1 ;; esac
}

source=$(dirname "$0")
mpitrace=${1:-/opt/mpitrace/bin/mpitrace}
unit=${DESTDIR:-}/etc/systemd/system/mpitrace-agent.service
settings=${DESTDIR:-}/etc/mpitrace/agent.toml

case $mpitrace in
[!/]* | *[!A-Za-z0-9/._+-]*)
    fail "the command's path must be absolute, of letters, digits and /._+- only." \
        "Usage: sudo [DESTDIR=FOLDER] deploy/install-agent.sh [/opt/mpitrace/bin/mpitrace]"
    ;;
esac
[ "$(id -u)" = 0 ] || fail "this script needs root." "Run it with sudo."
[ -x "$mpitrace" ] ||
    fail "there is no $mpitrace." "Run deploy/install.sh first, or give the command's path."
checks=$("$mpitrace" doctor --format json) ||
    fail "no job can be traced on this node." "\`sudo $mpitrace doctor\` says why."

[ -e "$settings" ] || install -D -m 644 "$source/agent.toml" "$settings"
mkdir -p "$(dirname "$unit")"
sed "s|/opt/mpitrace/bin/mpitrace|$mpitrace|" "$source/systemd/mpitrace-agent.service" >"$unit"
drop_in old-kernel.conf lacks_uprobe_multi
drop_in restricted-perf.conf [ "$(cat /proc/sys/kernel/perf_event_paranoid)" -gt 2 ]
echo "Installed $unit. Start it with:"
echo "  sudo systemctl enable mpitrace-agent && sudo systemctl restart mpitrace-agent"
