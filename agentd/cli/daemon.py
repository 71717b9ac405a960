"""`sublet agent` as units and charts spell it, without the library that reads all other commands.

That would stay in the daemon's memory, and take a fifth of it.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CERTIFICATES = "SSL_CERT_FILE"


def plain_options(arguments: list[str]) -> tuple[Path | None, bool] | None:
    """The configuration, and whether it is a dry run. `None` for any other command line."""
    match arguments:
        case ["agent", "--dry-run", *rest] | ["agent", *rest, "--dry-run"]:
            dry_run = True
        case ["agent", *rest]:
            dry_run = False
        case _:
            return None
    match rest:
        case []:
            return (Path(named) if (named := os.environ.get("SUBLET_CONFIG")) else None), dry_run
        case ["--config", named]:
            return Path(named), dry_run
    return None


def run(config: Path | None, dry_run: bool) -> None:
    with _no_certificates():
        from agentd.server import daemon

    daemon.run(config, dry_run=dry_run)


@contextmanager
def _no_certificates() -> Iterator[None]:
    """aiohttp's import reads 3 MiB of them into a TLS context. Sublet's clients bring their own."""
    given = os.environ.get(CERTIFICATES)
    os.environ[CERTIFICATES] = os.devnull
    try:
        yield
    finally:
        del os.environ[CERTIFICATES]
        os.environ.update({} if given is None else {CERTIFICATES: given})
