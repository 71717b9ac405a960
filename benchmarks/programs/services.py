"""Debian's PostgreSQL, Redis and nginx with their default settings, each on a Unix socket."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.programs import client
from tests.harness import eventually

AS_POSTGRES = ("setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "env", "-C/")
NGINX = """daemon off; master_process off; pid {0}/nginx.pid; error_log stderr; events {{}}
http {{ access_log off; sendfile on; keepalive_requests 1000000;
        server {{ listen unix:{0}/nginx.sock; root {0}/pages; }} }}"""


def postgres_program(name):
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))


def quietly(*command):
    subprocess.run([*map(str, command)], check=True, capture_output=True)


def start_postgres(cgroup, folder):
    """The table and its index take 1 GiB."""
    data, fresh = folder / "postgres", not (folder / "postgres").exists()
    if fresh:
        data.mkdir()
        shutil.chown(data, "postgres")
        quietly(*AS_POSTGRES, postgres_program("initdb"), "--no-sync", "--auth=trust", data)
    flags = ("-D", data, "-k", data, "-h", "", "-c", "log_min_messages=panic")
    server = cgroup.start(*AS_POSTGRES, postgres_program("postgres"), *flags)
    ready = [postgres_program("pg_isready"), "--quiet", "--host", data]
    eventually(lambda: subprocess.run(ready).returncode == 0, 60)
    if fresh:
        scale = ("--scale", client.ROWS // 100_000, "--init-steps=dtGvp")
        quietly(postgres_program("pgbench"), "-i", *scale, "-h", data, "-U", "postgres", "postgres")
        quietly(postgres_program("psql"), "-h", data, "-U", "postgres", "-c", "CHECKPOINT")
    return server, data / ".s.PGSQL.5432"


def start_redis(cgroup, folder):
    """It holds 300 MiB."""
    address = folder / "redis.sock"
    flags = ("--port", 0, "--unixsocket", address, "--dir", folder, "--logfile", os.devnull)
    server = cgroup.start("redis-server", *flags, "--enable-debug-command", "yes", "--save", "")
    eventually(address.exists)
    quietly("redis-cli", "-s", address, "debug", "populate", client.KEYS, "key", 1000)
    return server, address


def start_nginx(cgroup, folder):
    """Its pages take 256 MiB."""
    if not (pages := folder / "pages").exists():
        pages.mkdir()
        for number in range(client.PAGES):
            (pages / str(number)).write_bytes(os.urandom(client.PAGE_BYTES))
    (folder / "nginx.conf").write_text(NGINX.format(folder))
    server = cgroup.start("nginx", "-e", "stderr", "-c", folder / "nginx.conf")
    eventually((folder / "nginx.sock").exists)
    return server, folder / "nginx.sock"


class Service(NamedTuple):
    start: Callable
    protocol: type
    cached: str | None = None
    """The folder whose files it serves from the page cache."""
    rate: int = 0


SERVICES = {
    "pg-reads": Service(start_postgres, client.PostgresReads, "postgres/base"),
    "pg-commits": Service(start_postgres, client.PostgresCommits),
    "redis": Service(start_redis, client.Redis),
    "nginx": Service(start_nginx, client.Nginx, "pages"),
    "pg-paced": Service(start_postgres, client.PostgresReads, "postgres/base", rate=4000),
}


class Serving:
    """A service and its load, both in `cgroup`. Leaving the `with` block stops them.

    At full speed both are kept on one core. Left free, their rate is one of two that differ by a
    factor of three on a virtual machine, by whether the scheduler has parted them.
    """

    def __init__(self, service, cgroup, folder):
        self._cgroup, self._cached = cgroup, service.cached and folder / service.cached
        self._server, address = service.start(cgroup, folder)
        if self._cached:
            evict_from_cache(self._cached)  # so that it is charged to this service
        load = (client.__file__, service.protocol.__name__, address, service.rate)
        self._client = cgroup.start(sys.executable, "-IS", *load)
        self._client.stdout.readline()
        for pid in () if service.rate else cgroup.pids:
            with suppress(ProcessLookupError):
                os.sched_setaffinity(pid, {max(os.sched_getaffinity(0))})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.kill()
        self._server.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):  # PostgreSQL can hang once forks have failed
            self._server.wait(3)
        self._server.send_signal(signal.SIGQUIT)
        self._server.wait()

    def warm(self):
        """Twice, as a service that has run for a while has read its files more than once."""
        if self._cached:
            read = 'find "$0" "$0" -type f -exec cat {} + > /dev/null'
            self._cgroup.start("sh", "-c", read, self._cached).wait()

    def seen(self):
        """The rate, the p99 and the failures since the last call."""
        self._client.send_signal(signal.SIGUSR1)
        return json.loads(self._client.stdout.readline())


def evict_from_cache(folder):
    for path in (each for each in folder.rglob("*") if each.is_file()):
        with path.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
