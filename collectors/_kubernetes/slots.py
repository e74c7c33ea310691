"""Kubernetes's quantities, and how many slots they are."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

_SUFFIXES = {
    "": Fraction(1),
    **{suffix: Fraction(1, 1000**power) for power, suffix in enumerate("mun", 1)},
    **{suffix: Fraction(1000**power) for power, suffix in enumerate("kMGTPE", 1)},
    **{f"{suffix}i": Fraction(1024**power) for power, suffix in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(rf"\+?((?:\d{{1,30}}\.?\d{{0,30}}|\.\d{{1,30}})(?:[eE][+-]?\d\d?)?)({'|'.join(_SUFFIXES)})")


def quantity(text: str) -> Fraction:
    if not (found := _QUANTITY.fullmatch(text)):
        raise ValueError(f"{text!r:.40} is not a quantity such as 2, 500m or 1Gi")
    return Fraction(found[1]) * _SUFFIXES[found[2]]


class Slot(NamedTuple):
    resource: str
    amount: Fraction = Fraction(1)

    def fit(self, amounts: Mapping[str, Fraction]) -> Fraction:
        return amounts.get(self.resource, Fraction(0)) / self.amount


def parse_slot(text: str) -> Slot:
    resource, _, amount = text.partition("=")
    slot = Slot(resource, quantity(amount or ("1Gi" if resource == "memory" else "1")))
    if not slot.amount or ("/" not in resource and resource not in ("cpu", "memory", "pods")):
        raise ValueError(f"{text!r} is not such as cpu, cpu=100m, memory=1Gi, nvidia.com/gpu or pods")
    return slot
