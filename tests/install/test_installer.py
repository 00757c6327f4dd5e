"""deploy/install.sh, on a private copy of the system's folders.

Only Debian's package manager can be had here, so the others are stand-ins that record their call.
"""

import pytest

from support.paths import ROOT
from support.processes import UNPRIVILEGED, as_user, run
from support.requirements import require_program

INSTALLER = ROOT / "deploy/install.sh"
RHEL_SECURE_PATH = "/sbin:/bin:/usr/sbin:/usr/bin"
COMPLETIONS = [
    "/usr/local/share/bash-completion/completions/mpitrace",
    "/usr/local/share/zsh/site-functions/_mpitrace",
    "/etc/fish/completions/mpitrace.fish",
]
# Each asks a shell what it has found by itself, and names a word of the answer.
SHELL_CHECKS = [
    (
        "bash",
        ". /usr/share/bash-completion/bash_completion; __load_completion mpitrace; complete -p",
        "_mpitrace_completion",
    ),
    ("zsh", "autoload compinit; compinit -D -u; print $_comps[mpitrace]", "_mpitrace"),
    ("fish", "complete -C 'mpitrace diag'", "diagnose"),
]


class Node:
    """A view of this machine in which changes to /etc, /usr/bin and /usr/local do not last."""

    def __init__(self, prefix, folder):
        self.prefix, self.folder = prefix, folder
        self.installation = folder / "opt/mpi trace"
        layers = folder / "layers"
        layers.mkdir()
        self.run("mount", "-t", "tmpfs", "none", layers)
        for number, lower in enumerate(["/etc", "/usr/bin", "/usr/local"]):
            upper, work = f"{layers}/upper{number}", f"{layers}/work{number}"
            self.run("mkdir", upper, work)
            options = f"lowerdir={lower},upperdir={upper},workdir={work}"
            self.run("mount", "-t", "overlay", "-o", options, "none", lower)
        self.run("rm", "-f", "/usr/bin/mpitrace", "/usr/local/bin/mpitrace", *COMPLETIONS)

    def run(self, *command, **options):
        return run([*self.prefix, *command], cwd=self.folder, **options)

    def write(self, path, text):
        self.run("sh", "-c", 'rm -f "$0" && cat >"$0" && chmod 755 "$0"', path, input=text)

    def script(self, name, body):
        self.write(f"/usr/bin/{name}", f"#!/bin/sh\n{body}\n")

    def install(self, *arguments, **options):
        return self.run(
            INSTALLER, "--prefix", self.installation, *arguments, timeout=600, **options
        )

    def commands(self):
        return self.run("find", "/usr/bin", "/usr/local/bin", "-name", "mpitrace").stdout.split()


@pytest.fixture
def node(pid_namespace, workdir):
    return Node(pid_namespace.prefix, workdir)


@pytest.mark.timeout(900)
def test_install_upgrade_and_uninstall(node, wheel, assert_attaches):
    node.run(
        "sh",
        "-c",
        'umask 077; "$@"',
        "sh",
        INSTALLER,
        "--prefix",
        node.installation,
        "--no-packages",
        timeout=600,
    )
    assert node.commands() == ["/usr/local/bin/mpitrace"]
    assert "version" in node.run(*as_user(UNPRIVILEGED), node.commands()[0], "--version").stdout
    for shell, script, word in SHELL_CHECKS:
        answer = node.run(require_program(shell), "-c", script, env={"HOME": node.folder})
        assert word in answer.stdout.split(), answer

    [stale] = node.installation.glob("lib/*/site-packages/mpitrace/cli/attach.py")
    stale.write_text("raise SystemExit('an earlier build')")
    node.script("sudo", f'shift; PATH={RHEL_SECURE_PATH} exec "$@"')
    assert "Warning" not in node.install("--no-packages", wheel).stderr
    assert node.commands() == ["/usr/bin/mpitrace"]
    assert_attaches("sudo", "-n", "mpitrace", prefix=node.prefix)

    node.install("--uninstall")
    assert node.commands() == [] and not node.installation.exists()
    assert node.run("ls", "-d", *COMPLETIONS, status=2).stdout == ""
    assert "Nothing is installed" in node.install("--uninstall").stdout


@pytest.mark.parametrize(
    ("release", "manager", "packages"),
    [
        ("ID=ubuntu\nID_LIKE=debian", "apt-get", {"python3-bpfcc", "python3-venv", "libdw-dev"}),
        ('ID=rocky\nID_LIKE="rhel fedora"', "dnf", {"python3-bcc", "python3.11", "elfutils-devel"}),
        ("ID=sles\nID_LIKE=suse", "zypper", {"python3-bcc", "python311", "libdw-devel"}),
    ],
    ids=["apt", "dnf", "zypper"],
)
def test_packages_asked_for_where_python_is_too_old(release, manager, packages, node):
    node.write("/etc/os-release", release)
    node.script(manager, 'echo "$@"')
    node.run("sh", "-c", "rm /usr/bin/python3*")

    result = node.install(status=1)
    assert packages | {"gcc", "cmake"} <= set(result.stdout.split())
    assert "no Python 3.10 or later" in result.stderr
    assert not node.installation.exists()

    (node.folder / "some.whl").touch()
    assert not {"gcc", "cmake"} & set(node.install("some.whl", status=1).stdout.split())


@pytest.mark.parametrize("action", ["--no-packages", "--uninstall"])
def test_a_folder_of_other_files_is_left_alone(action, node):
    node.installation.mkdir(parents=True)
    (node.installation / "results").touch()
    assert "did not put there" in node.install(action, status=1).stderr
    assert [path.name for path in node.installation.iterdir()] == ["results"]


def test_another_mpitrace_command_is_left_alone(node):
    node.write("/usr/local/bin/mpitrace", "theirs")
    assert "another installation" in node.install("--no-packages", status=1).stderr
    node.install("--uninstall")
    assert node.run("cat", "/usr/local/bin/mpitrace").stdout == "theirs"


def test_without_root():
    result = run(["sh", "-s"], input=INSTALLER.read_text(), user=UNPRIVILEGED, status=1)
    assert "needs root" in result.stderr and "sudo" in result.stderr
