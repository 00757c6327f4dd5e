#!/bin/sh
# Installs mpitrace for every user of this node. See docs/install.md.
set -eu
umask 022

usage() {
    cat <<'USAGE'
Usage: sudo deploy/install.sh [--prefix FOLDER] [--no-packages] [WHEEL]
       sudo deploy/install.sh [--prefix FOLDER] --uninstall

Installs this checkout, or WHEEL, which needs no compiler. Run it again to upgrade.

  --prefix FOLDER  where the virtual environment goes (default: /opt/mpitrace)
  --no-packages    leave the package manager alone
  --uninstall      remove FOLDER, the command and its completions; system packages stay
USAGE
}

# fail CAUSE REMEDY [STATUS]
fail() {
    printf 'Error: %s\n%s\n' "$1" "$2" >&2
    exit "${3:-1}"
}

# Prints the path of a system Python that is new enough. Root's own may be unreadable to others.
find_python() {
    for name in python3 python3.14 python3.13 python3.12 python3.11 python3.10; do
        if "/usr/bin/$name" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
            echo "/usr/bin/$name"
            return
        fi
    done
    return 1
}

install_packages() {
    # shellcheck source=/dev/null
    case $(. /etc/os-release && echo " $ID ${ID_LIKE:-} ") in
    *" debian "* | *" ubuntu "*)
        export DEBIAN_FRONTEND=noninteractive
        apt-get -qq update || true # one unreachable source need not stop the install
        set -- apt-get -o DPkg::Lock::Timeout=300 -q install -y --no-install-recommends
        set -- "$@" ca-certificates elfutils python3-bpfcc python3-venv
        [ -n "$wheel" ] || set -- "$@" cmake gcc libc6-dev libdw-dev make pkg-config
        ;;
    *" fedora "* | *" rhel "*)
        set -- dnf install -y python3-bcc elfutils-libs libstdc++
        find_python >/dev/null || set -- "$@" python3.11
        [ -n "$wheel" ] || set -- "$@" cmake elfutils-devel gcc make pkgconf-pkg-config
        ;;
    *" suse "* | *" sles "*)
        set -- zypper --non-interactive install python3-bcc libdw1 libstdc++6
        find_python >/dev/null || set -- "$@" python311
        [ -n "$wheel" ] || set -- "$@" cmake gcc libdw-devel make pkg-config
        ;;
    *)
        fail "this distribution uses none of apt, dnf and zypper." \
            "Install the packages that docs/install.md lists, and add --no-packages."
        ;;
    esac
    "$@" || fail "$1 could not install the packages." \
        "Install those that docs/install.md lists, and add --no-packages."
}

# RHEL's secure_path lacks /usr/local/bin, so `sudo mpitrace` would not be found there.
command_folder() {
    case :$(sudo -n printenv PATH 2>/dev/null || echo /usr/local/bin): in
    *:/usr/local/bin:*) echo /usr/local/bin ;;
    *) echo /usr/bin ;;
    esac
}

# is_our_link LINK [FILE]: FILE is under the prefix, and is the command by default.
is_our_link() {
    [ "$(readlink "$1")" = "$prefix/${2:-bin/mpitrace}" ]
}

# Where a shell looks for completions, whether or not it is installed yet.
completion_link() {
    case $1 in
    bash) echo /usr/local/share/bash-completion/completions/mpitrace ;;
    zsh) echo /usr/local/share/zsh/site-functions/_mpitrace ;;
    fish) echo /etc/fish/completions/mpitrace.fish ;;
    esac
}

install_completions() {
    mkdir -p "$prefix/completions"
    for shell in $shells; do
        place=$(completion_link "$shell")
        {
            _MPITRACE_COMPLETE=${shell}_source "$prefix/bin/mpitrace" >"$prefix/completions/$shell" &&
                mkdir -p "$(dirname "$place")" && ln -sT "$prefix/completions/$shell" "$place"
        } || echo "Warning: $shell will not complete mpitrace, for the reason above." >&2
    done
}

remove_links() {
    for old in /usr/local/bin/mpitrace /usr/bin/mpitrace; do
        if is_our_link "$old"; then rm "$old"; fi
    done
    for shell in $shells; do
        old=$(completion_link "$shell")
        if is_our_link "$old" "completions/$shell"; then rm "$old"; fi
    done
}

install_mpitrace() {
    link=$(command_folder)/mpitrace
    if [ -e "$link" ] && ! is_our_link "$link"; then
        fail "$link belongs to another installation." "Remove that one first."
    fi
    [ "$packages" = no ] || install_packages
    python=$(find_python) || fail "there is no Python 3.10 or later in /usr/bin." \
        "Install one: python3.11 on RHEL, python311 on SLES; Ubuntu has one from 22.04."

    mkdir -p "$prefix"
    touch "$marker"
    "$prefix/bin/python" -m pip --version >/dev/null 2>&1 || "$python" -m venv "$prefix"
    if [ -z "$wheel" ]; then
        scratch=$(mktemp -d)
        trap 'rm -rf "$scratch"' EXIT
        echo "Building mpitrace"
        pip wheel --no-deps --wheel-dir "$scratch" "$(realpath "$(dirname "$0")/..")"
        wheel=$(echo "$scratch"/*.whl)
    fi
    echo "Installing in $prefix"
    pip install "$wheel"
    # Pip would keep an earlier build that has the same version number.
    pip install --force-reinstall --no-deps "$wheel"
    remove_links
    ln -sf "$prefix/bin/mpitrace" "$link"
    install_completions
    echo "Installed $link. Check this node with: sudo mpitrace doctor"
}

pip() {
    "$prefix/bin/python" -m pip --quiet --disable-pip-version-check "$@" ||
        fail "pip failed, for the reason above." \
            "On a node without a package index, see \"Offline nodes\" in docs/install.md."
}

prefix=/opt/mpitrace action=install packages=yes wheel=
shells='bash zsh fish'
while [ $# -gt 0 ]; do
    case $1 in
    --prefix=?*) prefix=${1#*=} ;;
    --prefix)
        [ -n "${2:-}" ] || fail "--prefix needs a folder." "See --help." 2
        prefix=$2
        shift
        ;;
    --no-packages) packages=no ;;
    --uninstall) action=uninstall ;;
    -h | --help)
        usage
        exit
        ;;
    *.whl)
        [ -f "$1" ] || fail "there is no wheel $1." "Leave it out to build from this checkout." 2
        wheel=$(realpath -- "$1")
        ;;
    *) fail "unknown argument: $1" "See --help." 2 ;;
    esac
    shift
done

[ "$(id -u)" = 0 ] || fail "this script needs root." \
    "Run it with sudo, or see \"Without root\" in docs/install.md."
prefix=$(realpath -m -- "$prefix")
marker=$prefix/.mpitrace-installation
if [ ! -e "$marker" ] && [ -n "$(ls -A "$prefix" 2>/dev/null)" ]; then
    fail "$prefix holds files that this script did not put there." \
        "Give --prefix a folder that is for mpitrace alone."
fi

if [ $action = install ]; then
    install_mpitrace
elif [ -e "$marker" ]; then
    remove_links
    rm -rf "$prefix"
    echo "Removed $prefix."
else
    remove_links
    echo "Nothing is installed in $prefix."
fi
