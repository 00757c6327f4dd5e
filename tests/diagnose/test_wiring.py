"""Every rule is asked, and whatever it can find has words."""

import pkgutil
from importlib import import_module
from typing import get_args

from mpitrace.analysis import hangs, waste
from mpitrace.analysis.finding import Finding, Unknown
from mpitrace.analysis.result import Reason
from mpitrace.output.findings import job
from mpitrace.output.findings.phrases import words


def rules(package, entry):
    names = (each.name for each in pkgutil.iter_modules(package.__path__))
    modules = {name: import_module(f"{package.__name__}.{name}") for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, entry)}


def subclasses(base):
    return {each for child in base.__subclasses__() for each in (child, *subclasses(child))}


def test_every_rule_is_asked():
    asked = {*hangs._ENDINGS, *hangs._OPEN_ENDS, hangs.long_call}
    asked |= {hangs.lost_node, hangs.never_resumed}
    assert set(rules(hangs, "explain").values()) == asked
    modules = rules(hangs, "__name__").values()
    causes = {v for each in modules for name, v in vars(each).items() if name.startswith("of_")}
    assert causes == set(hangs._CAUSES)
    askers = waste._causes, waste._in_mpi, waste.cpu_shortage.find
    assert rules(waste, "find").keys() <= {name for f in askers for name in f.__code__.co_names}


def test_every_kind_of_finding_has_an_entry_of_its_own():
    assert rules(hangs, "explain") and rules(waste, "find")
    kinds = {each for each in subclasses(Finding) if "kind" in vars(each)}
    assert kinds == words.registry.keys() - {object}


def test_every_code_has_a_sentence():
    assert job._UNKNOWNS.keys() == set(get_args(Unknown))
    assert job._REASONS.keys() == set(get_args(Reason)) - {"finding"}
