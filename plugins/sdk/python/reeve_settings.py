"""Reads the settings in a plugin config into a dataclass, and writes the description. Not for plugins to call."""

import dataclasses
import types
import typing
from collections import abc
from typing import Any

from reeve import Image, Json, Quantity, Selector, SettingsError

NAMES = {bool: "a boolean", int: "a whole number", float: "a number", str: "a string", list: "a list", dict: "a map"}


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def to_json(value: Any) -> Json:
    """For `json.dumps`, as its `default`."""
    return {camel_case(field.name): getattr(value, field.name) for field in dataclasses.fields(value)}


def read(value: Json, wanted: Any, path: str = "config") -> Any:
    """Converts the value to the annotated type. A value with an unsupported annotation is passed on unchecked."""
    origin, arguments = typing.get_origin(wanted) or wanted, typing.get_args(wanted)
    if origin in (types.UnionType, typing.Union) and len(arguments) == 2 and arguments[1] is type(None):
        return None if value is None else read(value, arguments[0], path)
    if origin is typing.Literal and value not in arguments:
        raise SettingsError(f"{path}: expected one of {', '.join(map(str, arguments))}")
    if wanted in (Quantity, Selector, Image):
        try:
            return wanted.parse(read(value, str, path) if wanted is Image else value)
        except ValueError as error:
            raise SettingsError(f"{path}: {error}") from None
    is_record = dataclasses.is_dataclass(wanted)
    shape = dict if is_record or origin is abc.Mapping else list if origin is abc.Sequence else origin
    if shape in NAMES and type(value) is not shape and (shape, type(value)) != (float, int):
        raise SettingsError(f"{path}: expected {NAMES[shape]}, found {NAMES.get(type(value), 'nothing')}")
    if is_record:
        return record(value, wanted, path)
    if shape is list and arguments:
        return [read(item, arguments[0], f"{path}[{at}]") for at, item in enumerate(value)]
    if shape is dict and arguments:
        return {key: read(item, arguments[1], f"{path}.{key}") for key, item in value.items()}
    return value


def record(given: dict[str, Json], wanted: Any, path: str) -> Any:
    fields = {camel_case(field.name): field for field in dataclasses.fields(wanted) if field.init}
    for key in given:
        if key not in fields:
            cause = f"unknown key; expected one of {', '.join(fields)}" if fields else "this plugin has no settings"
            raise SettingsError(f"{path}.{key}: {cause}")
    for key, field in fields.items():
        if key not in given and field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise SettingsError(f"{path}: `{key}` is missing")
    hints = typing.get_type_hints(wanted)
    return wanted(**{fields[key].name: read(it, hints[fields[key].name], f"{path}.{key}") for key, it in given.items()})
