"""What could not be done to a container, and the warnings that say so."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from agentd.errors import Faults, SubletError

log = logging.getLogger(__name__)


class Failure(NamedTuple):
    container: str
    fields: list[str]
    """Those of `Limits` that the kernel does not hold as desired."""
    problem: str | None
    """`None` if there is nothing to warn of."""
    error: Exception | None = None

    @property
    def cause(self) -> str:
        """Without the path in an `OSError`, so that many containers can have the same."""
        match self.error:
            case None:
                return f"{self.problem}"
            case OSError(strerror=str(reason)):
                return f"{self.problem}: {reason}"
            case SubletError():
                return f"{self.problem}: {self.error}"
        return f"{self.problem}: {self.error!r}"


class Warnings:
    """One for each cause, however many containers it befalls."""

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._causes: set[str] = set()

    def show(self, failures: Iterable[Failure]) -> None:
        """These, in the place of all that were shown before."""
        by_cause: dict[str, list[Failure]] = {}
        for failure in failures:
            if failure.problem:
                by_cause.setdefault(failure.cause, []).append(failure)
        for cause in self._causes - by_cause.keys():
            self._faults.report(cause, None)
        for cause, alike in by_cause.items():
            message = f"{some_of({each.container for each in alike})}: {cause}"
            self._faults.report(cause, message)
            if cause not in self._causes:
                expected = isinstance(error := alike[0].error, OSError | SubletError)
                log.warning("%s", message, exc_info=None if expected else error)
        self._causes = set(by_cause)


def some_of(names: set[str] | list[str]) -> str:
    return min(names) + (f" and {len(names) - 1} more" if len(names) > 1 else "")
