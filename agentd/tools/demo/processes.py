"""Child processes that cannot outlive the demo, even if it is killed."""

import ctypes
import os
import select
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from subprocess import PIPE, STDOUT, Popen, SubprocessError

from agentd.errors import SubletError
from agentd.tools.demo.stops import pause

PR_SET_PDEATHSIG = 1

_libc = ctypes.CDLL(None)


class Child:
    """Talks in lines. What it writes to standard error counts among them."""

    def __init__(self, name: str, process: Popen[bytes]) -> None:
        assert process.stdin is not None and process.stdout is not None
        self._name, self._process = name, process
        self._input, self._output = process.stdin, process.stdout
        self.pid = process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def check(self) -> None:
        """Raises `SubletError`, with its last words, if it has ended."""
        if not self.running:
            last_words = self._output.read().decode(errors="replace").strip().splitlines()[-1:]
            ending = f"{self._name} ended with status {self._process.returncode}"
            raise SubletError(": ".join([ending, *last_words]))

    def tell(self, line: str) -> None:
        self.check()
        self._input.write(f"{line}\n".encode())

    def answer(self, meanwhile: Callable[[], None] = lambda: None) -> str:
        """Its next line. Raises `SubletError` if it ends instead."""
        while not select.select([self._output], [], [], 0)[0]:
            meanwhile()
            pause()
        if not (line := self._output.readline()):
            self._process.wait()
            self.check()
        return line.decode(errors="replace").strip()


@contextmanager
def child(
    name: str, command: Sequence[object], prepare: Callable[[], None] = lambda: None
) -> Iterator[Child]:
    """Run `prepare` and then the command in a new process, which is killed on the way out."""
    parent = os.getpid()

    def before_exec() -> None:
        _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
        prepare()

    argv = list(map(str, command))
    try:
        process = Popen(argv, 0, stdin=PIPE, stdout=PIPE, stderr=STDOUT, preexec_fn=before_exec)
    except SubprocessError:
        raise SubletError(f"{name} could not be confined to its cgroup and core") from None
    with process:
        try:
            yield Child(name, process)
        finally:
            process.kill()
