"""Amounts of resources, such as `250m` and `1.5Gi`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Format: TypeAlias = Literal["decimal", "binary", "exponent"]

# Each is 1,024 times the one before.
BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
# Each is 1,000 times the one before.
DECIMAL = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
NANOS_IN_ONE = 1_000_000_000
MAX_BINARY_NANOS = (2**63 - 1) * NANOS_IN_ONE
# The limit on the length and on the exponent, so that `1e999999999` can't use up a call's time.
MAX_DIGITS = 1024

PARTS = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?([eEinumkKMGTP]*[+-]?[0-9]*)")
EXPONENT = re.compile(r"[eE][+-]?[0-9]+")
BAD_FORMAT = "a quantity is a number with an optional suffix, such as 250m or 5Gi"
BAD_SUFFIX = "a quantity's suffix is one of n, u, m, k, M, G, T, P, E, Ki to Ei, or an exponent"
OUT_OF_RANGE = "a quantity's length and its exponent are at most 1024"


@dataclass(frozen=True, order=True, repr=False)
class Quantity:
    """An exact amount, read as Kubernetes reads it. Two are equal if their amounts are, however they are written.

    `Quantity()` is zero, so a total is `sum(quantities, Quantity())`.
    """

    _nanos: int = field(default=0, kw_only=True)
    _format: Format = field(default="decimal", kw_only=True, compare=False)

    @staticmethod
    def parse(value: str | float) -> Quantity:
        """Reads a field of a manifest, which may be a string or a number. Raises ValueError if that is no quantity."""
        if type(value) not in (str, int, float):
            raise ValueError(BAD_FORMAT)
        if len(text := str(value).strip(" ")) > MAX_DIGITS:
            raise ValueError(OUT_OF_RANGE)
        if not text or not (parts := PARTS.fullmatch(text)):
            raise ValueError(BAD_FORMAT)
        sign, whole, fraction, suffix = parts.groups("")
        form, power = read_suffix(suffix)

        # Kubernetes reads `Mi` and `+` as zero, but not with the largest and smallest suffixes.
        is_binary = form == "binary"
        if not whole and not fraction and (power >= 50 if is_binary else power < -9):
            raise ValueError(BAD_FORMAT)

        digits = int(f"0{whole}{fraction}") << (power if is_binary else 0)
        exponent = 9 - len(fraction) + (0 if is_binary else power)
        nanos = divide_up(digits, 10**-exponent) if exponent < 0 else digits * 10**exponent
        if is_binary:
            nanos = min(nanos, MAX_BINARY_NANOS)
        return Quantity(_nanos=-nanos if sign == "-" else nanos, _format=form)

    def ceil(self) -> int:
        """Rounded away from zero, such as to whole bytes."""
        return divide_up(self._nanos, NANOS_IN_ONE)

    def millis(self) -> int:
        """In thousandths, such as millicores, rounded away from zero."""
        return divide_up(self._nanos, NANOS_IN_ONE // 1000)

    def __add__(self, other: Quantity) -> Quantity:
        """The sum is written as the first term is, unless that is zero."""
        return Quantity(_nanos=self._nanos + other._nanos, _format=self._format if self else other._format)

    def __sub__(self, other: Quantity) -> Quantity:
        return self + -other

    def __neg__(self) -> Quantity:
        return self * -1

    def __mul__(self, times: int) -> Quantity:
        if not isinstance(times, int):
            return NotImplemented
        return Quantity(_nanos=self._nanos * times, _format=self._format)

    __rmul__ = __mul__

    def __bool__(self) -> bool:
        return self._nanos != 0

    def __float__(self) -> float:
        return float(f"{self._nanos}e-9")

    def __str__(self) -> str:
        """Kubernetes' canonical form: a whole number, with the largest suffix of its sort that loses nothing."""
        if not self:
            return "0"
        whole, remainder = divmod(self._nanos, NANOS_IN_ONE)
        if self._format == "binary" and not remainder and abs(whole) >= 1024:
            number, step = factor_out(1024, whole, len(BINARY) - 1)
            return f"{number}{BINARY[step]}"
        number, step = factor_out(1000, self._nanos, None)
        has_suffix = step == DECIMAL.index("") if self._format == "exponent" else step < len(DECIMAL)
        return f"{number}{DECIMAL[step]}" if has_suffix else f"{number}e{step * 3 - 9}"

    def __repr__(self) -> str:
        return f"Quantity.parse('{self}')"

    def to_json(self) -> str:
        return str(self)


def read_suffix(suffix: str) -> tuple[Format, int]:
    """The format, and the power of 2 if that is binary, or else of 10."""
    if suffix in DECIMAL:
        return "decimal", DECIMAL.index(suffix) * 3 - 9
    if suffix in BINARY:
        return "binary", BINARY.index(suffix) * 10
    if not EXPONENT.fullmatch(suffix):
        raise ValueError(BAD_SUFFIX)
    if abs(power := int(suffix[1:])) > MAX_DIGITS:
        raise ValueError(OUT_OF_RANGE)
    return "exponent", power


def divide_up(number: int, divisor: int) -> int:
    """Rounds away from zero."""
    return number // divisor if number < 0 else -(-number // divisor)


def factor_out(factor: int, number: int, most: int | None) -> tuple[int, int]:
    """Divides by the factor as often as that is exact, up to `most` times, and says how often."""
    times = 0
    while times != most and number % factor == 0:
        number //= factor
        times += 1
    return number, times
