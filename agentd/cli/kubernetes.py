"""The `sublet kubernetes` commands."""

import re
from functools import partial
from typing import Annotated

import typer

from agentd.errors import UsageError
from agentd.text import printable

app = typer.Typer(help="Clean up a cluster.", no_args_is_help=True)


@app.command()
def withdraw(
    daemonset: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/NAME", help="First delete these agents, and wait for them."
        ),
    ] = None,
    kubeconfig: Annotated[
        str | None, typer.Option(metavar="FILE", help="By default, the pod's service account.")
    ] = None,
) -> None:
    """Take Sublet's offer off every node. Borrowers keep running."""
    from agentd.orchestrators.kubernetes.withdrawal import retire, with_api

    if daemonset is not None and not re.fullmatch(r"[a-z0-9-]+/[a-z0-9][a-z0-9.-]*", daemonset):
        raise UsageError(f"--daemonset: {daemonset!r} is not of the form NAMESPACE/NAME")
    lines = with_api(kubeconfig, partial(retire, daemonset=daemonset))
    print("\n".join(map(printable, lines)) or "no node has an offer")
