"""The CPU that victims may use to shut down in. They all share one budget."""

from collections.abc import Iterable

from resources.snapshot import Container

AMPLE_CPUS, SCARCE_CPUS = 0.5, 0.1
WAITING = 0.035
DRAIN_GRACE_S = 10


def services_wait(services: Iterable[Container]) -> bool:
    return any((c.cpu_pressure or 0.0) - (c.cpu_throttled or 0.0) > WAITING for c in services)


def grace_cpus(victims: int, *, scarce: bool) -> float:
    """Each one's share. While CPU is scarce, even a service on a single core keeps nine tenths."""
    return (SCARCE_CPUS if scarce else AMPLE_CPUS) / max(1, victims)
