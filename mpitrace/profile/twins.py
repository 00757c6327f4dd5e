"""msgspec structs with the fields of a model class. They are several times as quick to build."""

import dataclasses
from typing import Any

import msgspec

# (type,) or (type, default)
_Field = tuple[Any, ...]


def twin(model: type, **changes: _Field) -> Any:
    """`changes` are the fields that it has otherwise or besides."""
    fields: dict[str, _Field] = {
        each.name: (each.type,)
        if each.default is dataclasses.MISSING
        else (each.type, each.default)
        for each in dataclasses.fields(model)
    }
    return _struct(model, fields | changes)


def row_twin(model: type, **left_out: object) -> tuple[Any, list[str]]:
    """One that is decoded from an array, and that array's fields. The others have these values."""
    kept = {e.name: (e.type,) for e in dataclasses.fields(model) if e.name not in left_out}
    rest = {name: (Any, value) for name, value in left_out.items()}
    return _struct(model, {**kept, **rest}, array_like=True), list(kept)


def _struct(model: type, fields: dict[str, _Field], array_like: bool = False) -> Any:
    specs: list[Any] = [(name, *spec) for name, spec in fields.items()]
    properties = {name: each for name, each in vars(model).items() if isinstance(each, property)}
    return msgspec.defstruct(
        model.__name__, specs, namespace=properties, kw_only=True, gc=False, array_like=array_like
    )
