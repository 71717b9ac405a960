"""Commands that set a Mesos agent up to use Sublet."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from agentd.cli.options import ConfigFile, duration
from agentd.config import load_config, read_at_most
from agentd.errors import UsageError
from agentd.render.output import remark
from bridge.flags import DEFAULT_LIBRARY, agent_flags

app = typer.Typer(help="Set a Mesos agent up to use Sublet.", no_args_is_help=True)


@app.command()
def flags(
    config: ConfigFile = None,
    library: Annotated[
        Path, typer.Option(metavar="PATH", help="Where Sublet's Mesos module is installed.")
    ] = Path(DEFAULT_LIBRARY),
    interval: Annotated[
        str, typer.Option(metavar="TIME", help="How often Mesos asks for an estimate.")
    ] = "5s",
    timeout: Annotated[
        str, typer.Option(metavar="TIME", help="How long the module waits for the daemon.")
    ] = "2s",
) -> None:
    """Print the flags for mesos-agent, quoted for a shell."""
    settings = load_config(config)
    if not Path(settings.socket).is_absolute():
        raise UsageError(f"socket = {settings.socket!r} must be absolute for Mesos to find it")
    arguments = agent_flags(
        library=str(library.absolute()),
        socket=settings.socket,
        timeout_s=_period_s("--timeout", timeout),
        interval_s=_period_s("--interval", interval),
        cgroups_root=settings.mesos.cgroups_root,
    )
    if not settings.mesos.cgroups_root.isprintable():  # the one text that JSON does not escape
        raise UsageError(f"mesos.cgroups_root = {settings.mesos.cgroups_root!r} is not printable")
    print(shlex.join(arguments))
    if not library.is_file():
        remark(f"{library} is not on this host; install the module there, or pass --library")
    remark('Mesos takes each flag once: if it has --modules already, merge the "libraries" lists')


@app.command("import")
def import_modules(
    source: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="A path, file://PATH, the JSON itself, or - for standard input."
        ),
    ],
) -> None:
    """Print the sublet.toml that matches a Mesos agent's --modules."""
    from bridge.manifest import MAX_MANIFEST_BYTES, ManifestError, read_manifest
    from bridge.migration import migrate

    name, data = _read(source, MAX_MANIFEST_BYTES + 1)
    try:
        migration = migrate(read_manifest(data))
    except ManifestError as error:
        raise UsageError(f"{name}: {error}") from None
    print(migration.toml, end="")
    for note in migration.notes:
        remark(note)


def _period_s(option: str, text: str) -> float:
    try:
        seconds = duration(text)
    except typer.BadParameter as error:
        raise UsageError(f"{option}: {error}") from None
    if not 0.001 <= seconds <= 600:  # the module refuses any other timeout
        raise UsageError(f"{option} must be from 1ms to 10m, not {text}")
    return seconds


def _read(source: str, most_bytes: int) -> tuple[str, bytes]:
    """What to call the source in a message, and its content."""
    if source == "-":
        return "standard input", sys.stdin.buffer.read(most_bytes)
    if source.lstrip().startswith("{"):
        return "the argument", os.fsencode(source)
    path = Path(source.removeprefix("file://"))
    return str(path), read_at_most(path, most_bytes)
