"""Label selectors."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

FORMS = "key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)"
# A comma within parentheses is part of its term.
TERM = re.compile(r",((?:[^,(]|\([^)]*\)?)*)")
SET = re.compile(r"(\S+)\s+(in|notin)\s*\((.*)\)", re.DOTALL)
EQUALITY = re.compile(r"(.*?)(!=|==|=)(.*)", re.DOTALL)
TERM_KEY = re.compile(r"[\w./-]+", re.ASCII)
TERM_VALUE = re.compile(r"[\w.-]*", re.ASCII)
DOMAIN = re.compile(r"[a-z0-9]+(?:(?:\.|-+)[a-z0-9]+)*")
LABEL_VALUE = re.compile(r"(?:[a-z0-9](?:[\w.-]{0,61}[a-z0-9])?)?", re.ASCII | re.IGNORECASE)


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        is_found = isinstance(value, str) and (not self.values or value in self.values)
        return is_found == (self.operator in ("In", "Exists"))

    def __str__(self) -> str:
        if self.values:
            return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


@dataclass(frozen=True)
class Selector:
    """A label selector. `Selector()` matches everything."""

    _requirements: tuple[Requirement, ...] = ()

    @staticmethod
    def parse(selector: str | Mapping[str, Any] | None) -> Selector:
        """Reads kubectl's form, such as `env=prod,!legacy`, or a manifest's, with `matchLabels` and `matchExpressions`.

        Raises ValueError if the selector is malformed. An absent one matches everything.
        """
        return Selector(tuple(read_text(selector) if isinstance(selector, str) else read_manifest(selector)))

    def matches(self, labels: Mapping[str, str] | None) -> bool:
        return all(requirement.is_met_by(labels or {}) for requirement in self._requirements)

    def __str__(self) -> str:
        """kubectl's form, which the `labels` of a list takes."""
        return ",".join(map(str, self._requirements))


def read_text(text: str) -> Iterator[Requirement]:
    for term in map(str.strip, TERM.findall(f",{text}") if text.strip() else []):
        key, operator, values = split_term(term)
        key, values = key.strip(), [value.strip() for value in values]
        if not TERM_KEY.fullmatch(key) or not all(map(TERM_VALUE.fullmatch, values)):
            raise ValueError(f"`{term}` is not a label selector term; write {FORMS}")
        yield Requirement(key, operator, tuple(values))


def split_term(term: str) -> tuple[str, str, list[str]]:
    if found := SET.fullmatch(term):
        return found[1], "In" if found[2] == "in" else "NotIn", found[3].split(",")
    if found := EQUALITY.fullmatch(term):
        return found[1], "NotIn" if found[2] == "!=" else "In", [found[3]]
    return (term[1:], "DoesNotExist", []) if term.startswith("!") else (term, "Exists", [])


def read_manifest(selector: object) -> Iterator[Requirement]:
    fields = map_at("", selector, "matchLabels", "matchExpressions")
    for key, value in map_at("matchLabels", fields.get("matchLabels")).items():
        path = f"matchLabels.{key}"
        yield checked(path, Requirement(key, "In", (string_at(path, value),)))
    for at, expression in enumerate(list_at("matchExpressions", fields.get("matchExpressions"), "a list")):
        yield read_expression(f"matchExpressions[{at}]", expression)


def read_expression(path: str, expression: object) -> Requirement:
    fields = map_at(path, expression, "key", "operator", "values")
    items = list_at(f"{path}.values", fields.get("values"), "a list of strings")
    values = tuple(string_at(f"{path}.values[{at}]", value) for at, value in enumerate(items))
    key, operator = fields.get("key"), str(fields.get("operator"))
    if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
        raise invalid(f"{path}.operator", "must be In, NotIn, Exists or DoesNotExist")
    if bool(values) != (operator in ("In", "NotIn")):
        raise invalid(f"{path}.values", "must be empty" if values else "must not be empty")
    return checked(path, Requirement("" if key is None else string_at(f"{path}.key", key), operator, values))


def checked(path: str, requirement: Requirement) -> Requirement:
    """No object has a key such as `env=prod` or a value such as `prod-*`, so the selector would silently miss."""
    if not is_label_key(requirement.key):
        raise invalid(path, f"has {json.dumps(requirement.key)}, which can't be a label")
    for value in requirement.values:
        if not LABEL_VALUE.fullmatch(value):
            raise invalid(path, f"has {json.dumps(value)}, which can't be a label's value")
    return requirement


def is_label_key(key: str) -> bool:
    domain, slash, name = key.rpartition("/")
    has_good_domain = not slash or (len(domain) <= 253 and DOMAIN.fullmatch(domain))
    return bool(has_good_domain and name and LABEL_VALUE.fullmatch(name))


def map_at(path: str, value: object, *known: str) -> Mapping[str, object]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise invalid(path, "must be a map")
    for key in value:
        if known and key not in known:
            raise invalid(f"{path}.{key}" if path else key, f"is not one of the fields {', '.join(known)}")
    return value


def list_at(path: str, value: object, wanted: str) -> list[object]:
    if value is not None and not isinstance(value, list):
        raise invalid(path, f"must be {wanted}")
    return value or []


def string_at(path: str, value: object) -> str:
    if not isinstance(value, str):
        raise invalid(path, "must be a string")
    return value


def invalid(path: str, cause: str) -> ValueError:
    return ValueError(f"{path}: {cause}" if path else cause)
