"""Failures that reach the operator as one line, with no traceback."""

import logging
from collections.abc import Callable
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


class SubletError(Exception):
    exit_status = 1


class UsageError(SubletError):
    """Bad arguments or configuration."""

    exit_status = 2


class Faults:
    """What is wrong now: the warnings in the status. Any thread may report or clear one."""

    def __init__(self) -> None:
        self._by_name: dict[str, str] = {}

    def report(self, name: str, message: str | None) -> None:
        """It stands until the next report of that name. `None` says that all is well again."""
        if message is None:
            self._by_name.pop(name, None)
        else:
            self._by_name[name] = message

    def messages(self) -> list[str]:
        return list(self._by_name.values())

    def attempt(self, name: str, consequence: str, step: Callable[[], T]) -> T | None:
        """Take a step whose failure must not stop the next. Returns `None` if it failed."""
        try:
            outcome = step()
        except Exception as error:
            if name not in self._by_name:
                log.exception("%s failed", name)
            self.report(name, f"{name} failed, so {consequence}: {error!r}")
            return None
        self.report(name, None)
        return outcome
