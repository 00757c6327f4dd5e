"""A cluster on one machine: each node is a network namespace with its own host name.

The bridge sits in the head node's namespace, and none of them has a link to the machine's own. So
no packet can leave, and clusters that exist at the same time can all use the same addresses.
"""

import ipaddress
from dataclasses import dataclass, replace
from pathlib import Path

from support.processes import Process, run
from support.requirements import require_program, require_root

_NETWORK = ipaddress.ip_network("10.77.0.0/24")


@dataclass(frozen=True)
class Node:
    name: str
    address: str
    holder: Process  # keeps the namespaces alive, and takes them along when it ends

    @property
    def prefix(self):
        """Runs the command that follows on this node, as root, keeping its PID and folder."""
        return ["nsenter", f"--target={self.holder.pid}", "--net", "--uts", "--mount", "--wd=."]


class Cluster:
    """A `head`, where launchers run, and `nodes` named n1, n2, ... They share files and PIDs."""

    def __init__(self, count, folder):
        require_root()
        require_program("ip")
        self._holders = []
        Path(folder).mkdir(exist_ok=True)
        names = ["head", *(f"n{number + 1}" for number in range(count))]
        addresses = dict(zip(names, map(str, _NETWORK.hosts()), strict=False))
        hosts = Path(folder, "hosts")
        entries = {"localhost": "127.0.0.1", **addresses}.items()
        hosts.write_text("".join(f"{address} {name}\n" for name, address in entries))
        self.head, *self.nodes = [self._boot(name, addresses[name], hosts) for name in names]
        self._connect()
        self.shim = self._write_shim(Path(folder, "remote-shell"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for holder in self._holders:
            holder.close()

    def across_nodes(self, mpi):
        """`mpi` set to use the wire, and the launcher options that deal ranks out in turn.

        The launcher must run behind `head.prefix`.
        """
        hosts = ",".join(node.name for node in self.nodes)
        if mpi.family == "openmpi":
            env = {
                "OMPI_MCA_btl": "self,tcp",
                "OMPI_MCA_oob_tcp_if_include": "eth0",
                "OMPI_MCA_plm_rsh_agent": self.shim,
                "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
                "PRTE_MCA_prte_if_include": "eth0",
                "PRTE_MCA_plm_ssh_agent": self.shim,
                "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
            }
            options = ["--host", hosts, "--map-by", "node:oversubscribe", "-x", "HANDSHAKE_SOCKET"]
        else:
            env = {
                "HYDRA_IFACE": "eth0",
                # Over UCX's TCP, MPICH 4 now and then hangs in Finalize.
                "UCX_TLS": "sysv,self",
                "I_MPI_HYDRA_IFACE": "eth0",
                "I_MPI_FABRICS": "ofi",
                "FI_PROVIDER": "tcp",
            }
            options = [
                "-launcher",
                "ssh",
                "-launcher-exec",
                self.shim,
                "-hosts",
                hosts,
                "-ppn",
                "1",
            ]
        return replace(mpi, env={**mpi.env, **env}), options

    def _boot(self, name, address, hosts):
        script = 'hostname "$0" && mount --bind "$1" /etc/hosts && ip link set lo up && echo up'
        command = ["unshare", "--net", "--uts", "--mount", "sh", "-c"]
        holder = Process([*command, f"{script} && exec sleep 3600", name, hosts], time_limit=3600)
        self._holders.append(holder)
        holder.wait_for_line("up", "stdout")
        return Node(name, address, holder)

    def _connect(self):
        def configure(node, *lines):
            address = f"address add {node.address}/{_NETWORK.prefixlen} dev eth0"
            batch = "\n".join([*lines, address, "link set eth0 up", ""])
            run([*node.prefix, "ip", "-batch", "-"], input=batch)

        cables = [
            f"link add to-{node.name} up master eth0 type veth peer eth0 netns {node.holder.pid}"
            for node in self.nodes
        ]
        configure(self.head, "link add eth0 type bridge", *cables)
        for node in self.nodes:
            configure(node)

    def _write_shim(self, path):
        """Stands in for ssh. Like ssh, it passes on almost none of the environment."""
        cases = "".join(
            f"{node.name} | {node.address}) enter='{' '.join(node.prefix)}' ;;\n"
            for node in [self.head, *self.nodes]
        )
        path.write_text(
            "#!/bin/sh\n"
            'while [ "${1#-}" != "$1" ]; do shift; done\n'
            f'case $1 in\n{cases}*) echo "no such node: $1" >&2; exit 255 ;;\nesac\n'
            "shift\n"
            'exec $enter env -i PATH="$PATH" HOME="$HOME" \\\n'
            '    MPITRACE_TEST_OWNERS="$MPITRACE_TEST_OWNERS" sh -c "$*"\n'
        )
        path.chmod(0o755)
        return path
