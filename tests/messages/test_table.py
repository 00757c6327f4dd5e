"""The table of arguments, against the libraries' own headers."""

import re

import pytest

from mpitrace.capture.arguments import is_undecoded, signature_of, table
from mpitrace.profile.classes import function_class
from mpitrace.target.handles import ABI
from support.mpis import MPICH5, MPICH5_ABI, OPENMPI4, OPENMPI5
from support.processes import run
from support.programs import build

# What a role's parameter may be declared as, with `N` for the type of a count.
DECLARATIONS = {
    "buffer": r"void \* sendbuf",
    "count": r"N (send|recv|origin_|in)?count",
    "counts": r"N (\* )?(send|recv)counts( \[\])?",
    "recvcount": r"N (recv|origin_|result_)?count",
    "recvcounts": r"N (\* )?recvcounts( \[\])?",
    "type": r"MPI_Datatype (send|data|origin_data)?type",
    "types": r"MPI_Datatype sendtypes \[\]",
    "recvtype": r"MPI_Datatype (recv|data|origin_data|result_data)type",
    "recvtypes": r"MPI_Datatype recvtypes \[\]",
    "partitions": r"int partitions",
    "dest": r"int (dest|target_rank)",
    "source": r"int (source|dest)",
    "tag": r"int (send)?tag",
    "recvtag": r"int (recv)?tag",
    "root": r"int root",
    "op": r"MPI_Op op",
    "comm": r"MPI_Comm comm",
    "win": r"MPI_Win win",
    "request": r"MPI_Request \* request",
    "persistent": r"MPI_Request \* request",
    "requests": r"MPI_Request (\* request|array_of_requests \[\])",
    "newcomm": r"MPI_Comm \* \w+",
    "freed": r"MPI_(Datatype|Comm|Win) \* \w+",
}


def prototypes(mpi):
    """{name: its parameters}"""
    text = run(
        [*mpi.compilers["c"], "-E", "-P", "-xc", "/dev/stdin"], input="#include <mpi.h>\n"
    ).stdout
    return {
        name: [
            " ".join(re.findall(r"(?!const)\b\w+|\*|\[\]", part)) for part in parameters.split(",")
        ]
        for name, parameters in re.findall(r"\bint (MPIX?_\w+) ?\(([^()]*)\)", text)
    }


@pytest.mark.parametrize("mpi", [MPICH5, MPICH5_ABI], ids=str)
def test_each_role_is_the_parameter_that_the_header_says(mpi):
    declared = prototypes(mpi)
    assert {f"MPI_{stem}" for stem in table()} <= declared.keys()
    for name, parameters in declared.items():
        if signature := signature_of(name):
            count = "MPI_Count" if signature.has_large_counts else "int"
            for role, position in signature.positions.items():
                pattern = DECLARATIONS[role].replace("N ", f"{count} ")
                assert re.fullmatch(pattern, parameters[position]), (name, role)


@pytest.mark.parametrize("mpi", [MPICH5_ABI, OPENMPI4, OPENMPI5], ids=str)
def test_no_standard_call_that_moves_data_or_makes_a_request_is_missing(mpi):
    standard = {name: each for name, each in prototypes(mpi).items() if name.startswith("MPI_")}
    assert not list(filter(is_undecoded, standard))
    for name, parameters in standard.items():
        takes_request = parameters[-1].startswith("MPI_Request *") and name != "MPI_Cancel"
        if takes_request:
            assert signature_of(name), name
        if function_class(name) == "collective" and any("MPI_Datatype" in p for p in parameters):
            assert signature_of(name).shape != "NOTHING", name


def test_a_newer_call_that_moves_data_is_known_to_be_undecoded():
    names = ["MPIX_Send_enqueue", "MPIX_Stream_isend", "MPI_Put_notify", "MPIX_Allreduce_enqueue"]
    assert all(map(is_undecoded, names))
    assert not any(map(is_undecoded, ["MPIX_Allreduce_init", "MPIX_Comm_agree", "MPI_Mrecv"]))


@pytest.mark.parametrize(
    ("mpi", "family"),
    [
        (MPICH5, "MPICH"),
        (MPICH5_ABI, "STANDARD_ABI"),
        (OPENMPI4, "OPEN_MPI"),
        (OPENMPI5, "OPEN_MPI"),
    ],
    ids=str,
)
def test_the_abi_constants_are_those_of_the_librarys_header(mpi, family, tmp_path):
    ours = {
        name.removeprefix(f"{family}_"): value
        for name, value in ABI.items()
        if name.startswith(family) and isinstance(value, int)
    }
    theirs = {name: f"MPI_{name}" for name in ours} | {"HANDLE_BYTES": "sizeof(MPI_Comm)"}
    prints = "".join(f'printf("%ld ", (long){theirs[name]});' for name in ours)
    source = f"#include <mpi.h>\n#include <stdio.h>\nint main(void) {{ {prints} }}"
    (tmp_path / "constants.c").write_text(source)
    printed = run([build(mpi, tmp_path / "constants.c")]).stdout
    assert len(ours) >= 5 and list(map(int, printed.split())) == list(ours.values())
