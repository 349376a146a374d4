"""Guards an object of which the description declares only some `fields`. Nothing here is for plugins to call."""

import json
from typing import Any, NoReturn

KEY = "$fields"
# Only the host can start an object with this, since an object's own JSON has no space there.
ANNOUNCEMENT = '{ "$fields":'


class UndeclaredFieldError(Exception):
    """The plugin read a field that its description leaves out. That never means that the field is absent."""


def parse(text: str | bytes) -> Any:
    body = json.loads(text)
    is_cut = isinstance(text, str) and text.startswith(ANNOUNCEMENT)
    return guard(body, body[KEY], "") if is_cut else body


def guard(value: Any, declared: Any, path: str) -> Any:
    if declared is True:
        return value
    each = declared.get("*")
    if isinstance(value, list):
        return [guard(item, each or True, f"{path}/*") for item in value]
    if isinstance(value, dict) and each:
        return {key: guard(item, each, f"{path}/{key}") for key, item in value.items()}
    return Part(value, declared, path) if isinstance(value, dict) else value


class Part(dict[str, Any]):
    """A map of which only some keys are declared."""

    def __init__(self, value: dict[str, Any], declared: dict[str, Any], path: str) -> None:
        super().__init__({key: guard(value[key], it, f"{path}/{key}") for key, it in declared.items() if key in value})
        # `json.dumps` would write an empty one without asking for its items.
        super().__setitem__(KEY, True)
        self._declared, self._path = declared, path

    def _checked(self, key: Any) -> Any:
        if key not in self._declared:
            raise UndeclaredFieldError(f"{self._path}/{key} is not among the declared fields")
        return key

    def _refuse(self, *_: Any) -> NoReturn:
        place = self._path or "the object"
        raise UndeclaredFieldError(f"only some fields of {place} are declared, so it can't be read whole")

    def __getitem__(self, key: str) -> Any:
        return super().__getitem__(self._checked(key))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(self._checked(key))

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(self._checked(key), default)

    def pop(self, key: str, *default: Any) -> Any:
        return super().pop(self._checked(key), *default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        return super().setdefault(self._checked(key), default)

    def __bool__(self) -> bool:
        """So that `pod.get("spec") or {}` keeps the guard."""
        return True

    __iter__ = __reversed__ = __len__ = __eq__ = __ne__ = keys = values = items = popitem = copy = _refuse
