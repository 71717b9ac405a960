"""Everything that the demo prints. Lines are only ever added, and colour carries no meaning."""

from collections.abc import Callable

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from agentd.text import printable
from agentd.tools.demo.script import CALM, HOST_MIB, SPIKE, Reading, Results, Run
from qos.actions import Action

WIDTH = 80
BAR_CELLS = 30
WEB_STYLE, BATCH_STYLE = "green", "blue"
HELD_BACK = 0.7
"""Of what batch had before the spike."""
NOISY_CPUS = 0.1

PREMISES = {
    Run.ALONE: "web has reserved the core, and leaves much of it idle",
    Run.UNPROTECTED: "batch joins in, at the same CPU weight",
    Run.SUBLET: "web is guaranteed, and batch is revocable",
}
DEEDS = {
    Action.THROTTLE: "throttles",
    Action.FREEZE: "freezes",
    Action.TERMINATE: "evicts",
    Action.KILL: "evicts",
    Action.RELEASE: "releases",
}


class Narrator:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._cells = tuple("#+." if console.options.ascii_only else "█▒·")
        self._calm_batch_cpus: float | None = None  # from the spike until batch has given way

    def explain_simulation(self, why: str) -> None:
        self._say(f"This is a simulation. The real demo cannot run: {printable(why)}.\n", "yellow")

    def introduce(self, nature: str) -> None:
        self._say(f"A service (web) and a job (batch) on one core and {HOST_MIB} MiB", "bold")
        self._say(nature)

    def begin(self, run: Run) -> None:
        title = f"\n{list(Run).index(run) + 1}. {run}"
        self._say(Text.assemble((title, "bold"), f": {PREMISES[run]}"))

    def row(self, label: str, reading: Reading) -> None:
        web = min(BAR_CELLS, round(reading.web_cpus * BAR_CELLS))
        both = min(BAR_CELLS, round((reading.web_cpus + reading.batch_cpus) * BAR_CELLS))
        web_cell, batch_cell, idle_cell = self._cells
        line = Text.assemble(
            f"{label:>8}  ",
            (web_cell * web, WEB_STYLE),
            (batch_cell * (both - web), BATCH_STYLE),
            (idle_cell * (BAR_CELLS - both), "dim"),
            (f"  web {reading.web_cpus:4.0%}", WEB_STYLE),
            (f"  batch {reading.batch_cpus:4.0%}", BATCH_STYLE),
            f"  memory {reading.mem_mib:3.0f} MiB",
        )
        self._say(line)

    def moment(self, time_s: float, reading: Reading) -> None:
        """A row of the run with Sublet, and a remark when it first shows batch giving way."""
        self.row(f"{time_s:.0f} s", reading)
        if self._calm_batch_cpus and reading.batch_cpus < HELD_BACK * self._calm_batch_cpus:
            self._calm_batch_cpus = None
            self.remark("batch is held back: it gets only the CPU that web leaves.")

    def spike(self, calm: Reading) -> None:
        self._calm_batch_cpus = calm.batch_cpus
        self.remark(f"web spikes to {SPIKE.cpus:.0%} of the core, and its memory grows.")

    def event(self, action: Action, reason: str, cpus: float | None) -> None:
        self._calm_batch_cpus = None
        limit = "" if cpus is None else f" to {cpus:.2f} cores"
        self.remark(f"Sublet {DEEDS[action]} batch{limit}: {printable(reason)}.")

    def remark(self, text: str) -> None:
        self._say(Padding(Text(text, "yellow"), (0, 0, 0, 3), expand=False))

    def conclude_measured(self, results: Results) -> None:
        self._table(results, "Measured", "web's p99", lambda p99_s: f"{p99_s * 1000:,.0f} ms")
        self._say("\nEach run had the same requests. The demo's cgroups and processes are gone.")
        noise_cpus = max(o.noise_cpus for outcomes in results.values() for o in outcomes.values())
        if noise_cpus > NOISY_CPUS:
            self._say(
                f"This machine is noisy: other work took up to {noise_cpus:.0%} of the core, so "
                "these runs do not compare fairly. Try again when it is quiet.",
                "yellow",
            )

    def conclude_simulated(self, results: Results) -> None:
        self._table(results, "Simulated", "web waits for CPU", "{:.0%}".format)
        self._say("\nThe model has no requests, so it gives no p99. The real demo does.")

    def _table(
        self, results: Results, title: str, harm: str, spell: Callable[[float], str]
    ) -> None:
        def line(first: str, cells: list[str]) -> str:
            return f"{first:<24}" + "".join(f"{cell:>12}" for cell in cells)

        self._say(f"\n{title:<24}{'core in use':>24}{harm:>24}", "bold")
        self._say(line("", [CALM.name, SPIKE.name] * 2))
        for run, acts in results.items():
            readings = [outcome.reading for outcome in acts.values()]
            used = [f"{min(1.0, r.web_cpus + r.batch_cpus):.0%}" for r in readings]
            harms = [spell(outcome.harm) for outcome in acts.values()]
            self._say(line(f"   {run}", used + harms), "bold" if run is Run.SUBLET else "")

    def _say(self, what: str | Text | Padding, style: str = "") -> None:
        self._console.print(what, style=style, markup=False, highlight=False, width=WIDTH)
