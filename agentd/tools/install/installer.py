"""The steps of an install and of an uninstall, each reported once it is done."""

import os
import shlex
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from agentd.config import DEFAULT_STATE_DIR
from agentd.enforcement.systemd.systemctl import RUNTIME
from agentd.errors import Faults, SubletError
from agentd.render.output import remark
from agentd.text import printable
from agentd.tools.install.files import Condition, InstalledFiles
from agentd.tools.install.program import Program
from agentd.tools.install.templates import SERVICES, rendered

HOST = Path("/")
PACKAGED = Path("/usr/lib/sublet")


class Installer:
    """Beneath any `root` but the host's, it touches only files."""

    def __init__(self, program: Program, root: Path, *, dry_run: bool) -> None:
        self._program, self._root, self._dry_run = program, root.resolve(), dry_run
        if self._root == HOST and program.command.is_relative_to(PACKAGED):
            raise SubletError(
                "the Debian package has put the units in place, and `apt remove sublet` "
                "takes them away"
            )
        if self._root == HOST and os.geteuid() and not dry_run:
            raise SubletError("this needs root: use sudo, or see what it would do with --dry-run")
        self._live = self._root == HOST and (RUNTIME / "system").is_dir()
        faults = Faults()
        self._files = InstalledFiles(self._root, rendered(program), None if dry_run else faults)
        for warning in faults.messages():
            remark(warning)

    def install(self) -> None:
        os.umask(0o022)  # the allocator and users' commands read the configuration too
        conditions = self._files.conditions
        for path, condition in conditions.items():
            file, write = self._root / path, partial(self._files.write, path)
            if condition is Condition.MISSING:
                self._step("write", "wrote", file, write)
            elif condition is Condition.OUTDATED:
                self._step("upgrade", "upgraded", file, write)
            elif condition is Condition.CURRENT:
                self._step("leave", "left", f"{file}, which is up to date", write)
            else:
                self._keep(
                    f"{file}, which is edited; compare {self._program.templates}/{path.name}"
                )
        if self._live and {Condition.MISSING, Condition.OUTDATED} & set(conditions.values()):
            self._run("systemctl", "daemon-reload")
        print(f"\n{printable(self._next_step())}")

    def uninstall(self) -> None:
        found = {p: c for p, c in self._files.conditions.items() if c is not Condition.MISSING}
        if not found:
            print("nothing is installed")
            return
        if self._live and (services := [path.name for path in SERVICES if path in found]):
            self._run("systemctl", "disable", "--quiet", "--now", *services)
        if self._root == HOST:  # while the configuration still says where the journal is
            self._run(str(self._program.command), "restore", "--all")
        for path, condition in found.items():
            file = self._root / path
            if condition is Condition.EDITED:
                self._keep(f"{file}, which is edited")
            else:
                self._step("remove", "removed", file, partial(self._files.remove, path))
        if self._live:
            self._run("systemctl", "daemon-reload")
        state = self._root / Path(DEFAULT_STATE_DIR).relative_to(HOST)
        if state.is_dir():
            self._keep(f"{state}, where the agent stores its history and events")

    def _next_step(self) -> str:
        if self._dry_run:
            return "Nothing was changed. To install, run this again without --dry-run."
        if self._root != HOST:
            return f"Staged in {self._root}. Once the files are in /: systemctl enable --now sublet"
        if not self._live:
            command = shlex.quote(str(self._program.command))
            return f"systemd is not running here. To start the agent without it: {command} agent"
        if subprocess.run(["systemctl", "is-active", "--quiet", "sublet"]).returncode == 0:
            return "Next, to run this version: systemctl restart sublet"
        return "Next: systemctl enable --now sublet"

    def _run(self, *command: str) -> None:
        def run() -> None:
            # The services read the default file, whatever this shell has chosen.
            environment = {k: v for k, v in os.environ.items() if k != "SUBLET_CONFIG"}
            if subprocess.run(command, env=environment).returncode:
                raise SubletError(f"`{shlex.join(command)}` failed; mend that and try again")

        self._step("run", "ran", shlex.join(command), run)

    def _keep(self, what: str) -> None:
        self._step("keep", "kept", what, lambda: None)

    def _step(self, verb: str, past: str, what: object, action: Callable[[], None]) -> None:
        if not self._dry_run:
            action()
        print(printable(f"would {verb} {what}" if self._dry_run else f"{past} {what}"), flush=True)
