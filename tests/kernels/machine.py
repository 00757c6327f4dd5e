"""Boots Debian's kernel in QEMU, with this machine's files, and runs one command as root."""

import re
import shlex
import shutil
from pathlib import Path

from support.paths import CACHE
from support.processes import run
from support.requirements import require_program

_MODULES = ("drivers/virtio", "net/9p", "fs/9p", "fs/netfs", "fs/fscache")
_SHARE = "trans=virtio,version=9p2000.L,msize=512000"
_INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
depmod && modprobe -a virtio_pci 9pnet_virtio 9p
mount -t 9p -o {_SHARE},ro,cache=loose host /host
for kind in proc:proc sysfs:sys devtmpfs:dev tmpfs:tmp tmpfs:run; do
    mount -t ${{kind%:*}} none /host/${{kind#*:}}
done
mkdir /host/dev/shm /host/dev/pts /host/run/shared
mount -t tmpfs none /host/dev/shm
mount -t devpts none /host/dev/pts
mount -t 9p -o {_SHARE} shared /host/run/shared
ip link set lo up
hostname localhost
# In a mere chroot, the root would not be a mount, which a private mount namespace needs.
exec switch_root /host /bin/sh -c '. /run/shared/command; sleep 1; echo b >/proc/sysrq-trigger'
"""


def debian_kernel():
    """The folder that the current kernel package is unpacked in."""
    depends = run(["apt-cache", "depends", "linux-image-amd64"]).stdout
    package = re.search(r"linux-image-\d\S+", depends)[0]
    folder = CACHE / package
    if not folder.exists():
        unfinished = CACHE / f"{package}.unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        run(["apt-get", "download", package], cwd=unfinished)
        wanted = shlex.join(["./boot/vmlinuz-*", *(f"*/kernel/{path}/*" for path in _MODULES)])
        unpack = f"dpkg --fsys-tarfile *.deb | tar -x --wildcards {wanted} && rm *.deb"
        run(["sh", "-c", unpack], cwd=unfinished)
        unfinished.rename(folder)
    return folder


def run_in_machine(kernel, command, shared, timeout):
    """Returns the console's text. The command runs in `shared`, the one folder it can change."""
    [image] = kernel.glob("boot/vmlinuz-*")
    (shared / "command").write_text(
        "export PATH=/usr/sbin:/usr/bin HOME=/tmp\n"
        f"cd /run/shared && {shlex.join(map(str, command))}\n"
    )
    share = "local,security_model=none,multidevs=remap"
    options = {
        "-accel": "tcg",
        # Newer instructions are slower to emulate.
        "-cpu": "Nehalem",
        "-smp": "2",
        "-m": "3G",
        "-nic": "none",
        "-display": "none",
        "-serial": f"file:{shared}/console",
        "-kernel": image,
        "-initrd": _initramfs(kernel, shared),
        "-append": "console=ttyS0 quiet panic=-1 oops=panic mitigations=off",
    }
    qemu = [
        require_program("qemu-system-x86_64"),
        "-no-reboot",
        *(word for option in options.items() for word in option),
        *("-virtfs", f"{share},path=/,mount_tag=host,readonly=on"),
        *("-virtfs", f"{share},path={shared},mount_tag=shared"),
    ]
    run(qemu, timeout=timeout)
    return (shared / "console").read_text(errors="replace")


def _initramfs(kernel, shared):
    root = shared / "initramfs"
    for folder in ("bin", "proc", "host"):
        (root / folder).mkdir(parents=True)
    [modules] = kernel.glob("**/lib/modules/*")
    for path in _MODULES:
        if (modules / "kernel" / path).exists():
            shutil.copytree(modules / "kernel" / path, root / "lib/modules" / modules.name / path)
    shutil.copy(require_program("busybox"), root / "bin")
    Path(root, "init").write_text(_INIT)
    Path(root, "init").chmod(0o755)
    run(["sh", "-c", f"find . | {require_program('cpio')} -o -H newc >../initramfs.cpio"], cwd=root)
    return shared / "initramfs.cpio"
