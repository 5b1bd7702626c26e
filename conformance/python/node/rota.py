"""Serving a few of many in each round."""

from collections.abc import Collection
from typing import Generic, TypeVar

T = TypeVar("T")


class Rota(Generic[T]):
    """A queue, so that newcomers cannot keep anything from its turn."""

    def __init__(self) -> None:
        self.queue: list[T] = []

    def next(self, present: Collection[T], count: int) -> list[T]:
        queue = [item for item in dict.fromkeys([*self.queue, *present]) if item in present]
        self.queue = queue[count:] + queue[:count]
        return queue[:count]
