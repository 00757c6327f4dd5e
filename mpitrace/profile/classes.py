"""What kind of call an MPI function is, judged by its name, so that new names need no list."""

import re
from functools import cache
from typing import Literal

FunctionClass = Literal["point-to-point", "collective", "wait", "poll", "one-sided", "io", "other"]

INIT_FUNCTIONS = frozenset({"MPI_Init", "MPI_Init_thread", "MPI_Session_init"})
FINALIZE_FUNCTIONS = frozenset({"MPI_Finalize", "MPI_Session_finalize"})
LIFECYCLE_FUNCTIONS = INIT_FUNCTIONS | FINALIZE_FUNCTIONS

# The first match wins. Names are in lower case, without the prefix or the large-count suffix.
CLASS_RULES: tuple[tuple[FunctionClass, str], ...] = (
    ("poll", r"test(all|any|some)?|im?probe|win_test|parrived|request_get_status.*"),
    ("wait", r"wait(all|any|some)?"),
    ("io", r"file_.*"),
    ("one-sided", r"win_.*|r?(put|get|accumulate|get_accumulate)|fetch_and_op|compare_and_swap"),
    (
        "collective",
        r"i?(neighbor_)?(barrier|bcast|(all)?gatherv?|scatterv?|alltoall[vw]?|(all)?reduce"
        r"|reduce_scatter(_block)?|(ex)?scan)(_init|_enqueue)?"
        r"|comm_(i?dup.*|split.*|create(_group|_from_group)?|i?agree|shrink)"
        r"|intercomm_.*|cart_(create|sub)|(dist_)?graph_create.*",
    ),
    (
        "point-to-point",
        r"(stream_)?i?([bsrp]?send|[mp]?recv|sendrecv(_replace)?)(_init|_enqueue)?"
        r"|m?probe|start(all)?|pready.*|cancel",
    ),
)


@cache
def function_class(name: str) -> FunctionClass:
    stem = name.partition("_")[2].removesuffix("_c").lower()
    return next((kind for kind, rule in CLASS_RULES if re.fullmatch(rule, stem)), "other")


def listens(function: str) -> bool:
    """Whether a helper thread may stay in the call for as long as it has nothing to do."""
    return function.removesuffix("_c") in ("MPI_Recv", "MPI_Probe", "MPI_Mprobe")
