"""Handing the decoded items of a long list to one call after another.

Each turn of a conversation needs messages of its own, and building them anew costs far more than the rest of
the turn. So they are lent again, but only if they are unchanged and nobody refers to any part of them any
more. No program can then tell them from new ones.
"""

from __future__ import annotations

from _thread import RLock
from collections import OrderedDict
from itertools import islice
from sys import getrefcount
from typing import Any, Final
from weakref import getweakrefcount

from redraft.checkpoint.codec import decode_all, is_current
from redraft.checkpoint.log.watch import Unwatchable, Watch

_PER_LIST: Final = 2
"""In `result = graph.invoke(...)`, the last result lives until the next has been made."""
_MOST_BYTES: Final = 32 << 20
_BYTES_PER_OBJECT: Final = 250
_PRICE, _REWARD, _MOST_CREDIT = 16, 8, 192
"""A new loan costs twice what decoding does, and is wasted on a list that is kept, trimmed or pushed out.
So it is paid from a credit, which grows by the reward when one is lent again, and by 1 when none is made."""


class Loan(Watch):
    def __init__(self) -> None:
        super().__init__()
        self._counts: list[int] = []
        """The references to each object while only the loan has it."""
        self.size = 0

    def is_back(self) -> bool:
        is_free = list(map(getrefcount, self.objects)) == self._counts
        return is_free and not any(map(getweakrefcount, self.models))

    def may_begin(self, parts: list[bytes]) -> bool:
        return parts[: len(self.parts)] == self.parts and all(map(is_current, self.classes))

    def catch_up(self, parts: list[bytes]) -> None:
        """Decode the parts that follow its own."""
        new, known = parts[len(self.parts) :], len(self.objects)
        self.extend(decode_all(new), new)
        self._counts += map(getrefcount, islice(self.objects, known, None))
        self.size += 2 * sum(map(len, new)) + _BYTES_PER_OBJECT * (len(self.objects) - known)


class Lender:
    """The loans of the lists that were used last. Any thread may borrow."""

    def __init__(self) -> None:
        self._loans: OrderedDict[tuple[str, str], list[Loan]] = OrderedDict()
        """By thread and field, oldest first."""
        self._size, self._credit = 0, _MOST_CREDIT
        self._lock = RLock()

    def lend(self, key: tuple[str, str], parts: list[bytes]) -> tuple[list[Any], Loan | None]:
        """Return the items that the parts stand for, and the loan that watches them."""
        with self._lock:  # Until they are put back, no other call can see these.
            loans = self._loans.pop(key, [])
            self._size -= _size_of(loans)
        if (loan := _returned(loans, parts)) is not None:
            self._credit = min(self._credit + _REWARD, _MOST_CREDIT)
        elif self._credit >= _PRICE:
            loan, self._credit = Loan(), self._credit - _PRICE
        else:
            self._credit += 1
            self._keep(key, loans)
            return decode_all(parts), None
        try:
            loan.catch_up(parts)
        except Unwatchable:
            return loan.items, None
        items = loan.items.copy()
        self._keep(key, [*loans, loan][-_PER_LIST:])
        return items, loan

    def _keep(self, key: tuple[str, str], loans: list[Loan]) -> None:
        if loans and (size := _size_of(loans)) <= _MOST_BYTES:
            with self._lock:
                self._size += size - _size_of(self._loans.pop(key, []))
                self._loans[key] = loans
                while self._size > _MOST_BYTES:
                    self._size -= _size_of(self._loans.popitem(last=False)[1])


def _returned(loans: list[Loan], parts: list[bytes]) -> Loan | None:
    """Take out a loan that can be lent again, and those before it that never will be."""
    for loan in loans.copy():
        if not loan.may_begin(parts):
            loans.remove(loan)
        elif loan.is_back():
            loans.remove(loan)
            if loan.is_unchanged():
                return loan
    return None


def _size_of(loans: list[Loan]) -> int:
    return sum(loan.size for loan in loans)
