"""Whether the policies accept their settings, and whether what the settings name exists."""

import grp
import logging
import os
import socket
import ssl
from collections.abc import Callable, Iterator
from logging.handlers import BufferingHandler
from pathlib import Path

from agentd import policies
from agentd.config import DEFAULT_FILE, Config, RemoteAllocator
from agentd.errors import UsageError
from agentd.tools.check.findings import Finding, note, ok, problem, some
from allocator.service.settings import read_token
from resources.settings import SettingsError


def check(config: Config, path: Path | None) -> Iterator[Finding]:
    """Raises `UsageError` if the estimator or the controller cannot be built."""
    file = path or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    try:
        ignored = _build_policies(config)
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from None
    yield ok(f"{file} is valid" if file else f"there is no {DEFAULT_FILE}, so the defaults apply")
    for warning in ignored:
        yield note(warning, "remove the setting, or change the kind")
    yield from _check_names(config)
    if config.allocator:
        yield from _check_credentials(config.allocator)


def _build_policies(config: Config) -> list[str]:
    """Returns the warnings that an agent would log."""
    heard = BufferingHandler(capacity=1000)
    logging.getLogger().addHandler(heard)
    try:
        policies.build_estimator(config.estimator)
        policies.build_controller(config.qos)
    finally:
        logging.getLogger().removeHandler(heard)
    return [record.getMessage() for record in heard.buffer]


def _check_names(config: Config) -> Iterator[Finding]:
    interfaces = [name for _, name in socket.if_nameindex()]
    if config.network and not _exists(socket.if_nametoindex, config.network.interface):
        yield problem(
            f"network.interface: there is no {config.network.interface}, so no traffic is shaped",
            f"name one that exists ({some(interfaces)}), or remove [network]",
        )
    if isinstance(group := config.run.group, str) and not _exists(grp.getgrnam, group):
        yield problem(
            f"run.group: there is no group {group!r}, so only root can use `sublet run`",
            "make it with `groupadd --system`, or name another",
        )


def _exists(look_up: Callable[[str], object], name: str) -> bool:
    try:
        look_up(name)
    except (KeyError, OSError, ValueError):
        return False
    return True


def _check_credentials(allocator: RemoteAllocator) -> Iterator[Finding]:
    readers: dict[str, tuple[str | None, Callable[[str], object]]] = {
        "token_file": (allocator.token_file, read_token),
        "ca_file": (allocator.ca_file, lambda path: ssl.create_default_context(cafile=path)),
    }
    for key, (path, read) in readers.items():
        try:
            if path:
                read(path)
        except (SettingsError, OSError) as error:
            if os.geteuid():
                yield note(f"allocator.{key}: this user cannot use {path}", "check again as root")
            else:
                yield problem(
                    f"allocator.{key} cannot be used, so the agent will not start: {error}",
                    f"put the right file at {path}",
                )
