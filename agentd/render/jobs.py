"""Jobs, for people."""

import shlex

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from agentd.jobs.messages import JobView
from agentd.render.status import figures, size
from agentd.text import printable

NOT_A_TERMINAL_WIDTH = 200


def print_jobs(jobs: list[JobView], *, ended: bool) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = NOT_A_TERMINAL_WIDTH
    if not jobs:
        console.print("No job has been submitted." if ended else "No job is waiting or running.")
        return
    table = Table(
        *(Column(header, no_wrap=True) for header in ("id", "user", "state")),
        *figures("tries", "cpu", "peak"),
        Column("job", overflow="fold"),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=(0, 0, 0, 1),
    )
    for job in jobs:
        what = Text(printable(job.name or shlex.join(job.command)) or "-")
        if job.reason:
            what.append(f"\n{printable(job.reason)}", style="dim")
        used = (f"{job.cpu_seconds:.0f} s", size(job.peak_mem)) if job.peak_mem else ("", "")
        table.add_row(
            job.id, Text(printable(job.user)), _state(job), str(job.attempts), *used, what
        )
    console.print(table)


def _state(job: JobView) -> str:
    if job.position:
        return f"waiting #{job.position}"
    return f"failed ({job.exit_status})" if job.state == "failed" and job.exit_status else job.state
