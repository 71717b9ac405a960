"""The allocator as a process: its listener, its timer and its signals."""

import asyncio
import logging
import resource
import secrets
import signal
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from aiohttp import web

from allocator.service.master import Master
from allocator.service.routes import Routes
from allocator.service.settings import ServiceSettings, Tls, load_settings, read_token
from resources.settings import SettingsError

log = logging.getLogger(__name__)

BACKLOG = 4096
"""After a restart, every agent connects within one heartbeat."""


def run(path: Path | None, listen: str | None, on_ready: Callable[[], None]) -> None:
    """Serve until SIGTERM or SIGINT. Raises `SettingsError`, or `OSError` if it cannot listen."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # one for each agent
    asyncio.run(_Server(lambda: load_settings(path, listen)).serve(on_ready))


class _Server:
    def __init__(self, load: Callable[[], ServiceSettings]) -> None:
        self._load = load
        self._at_start = settings = load()
        self._master = Master(
            settings, time.monotonic(), lambda: secrets.token_hex(16), secrets.randbits(32)
        )
        self._routes = Routes(self._master, _token(settings))

    async def serve(self, on_ready: Callable[[], None]) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for signum in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(signum, stop.set)
        loop.add_signal_handler(signal.SIGHUP, self._reload)
        runner = web.AppRunner(
            self._routes.app(), access_log=None, shutdown_timeout=0.1, handler_cancellation=True
        )
        await runner.setup()
        try:
            await self._listen(runner)
            on_ready()
            while not stop.is_set():
                self._routes.step()
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), self._master.settings.allocation_interval)
        finally:
            await runner.cleanup()

    async def _listen(self, runner: web.AppRunner) -> None:
        host, port = self._at_start.address()
        tls = _tls_context(self._at_start.tls) if self._at_start.tls else None
        await web.TCPSite(runner, host, port, ssl_context=tls, backlog=BACKLOG).start()
        shown = f"[{host}]" if ":" in host else host
        log.info("listening on http%s://%s:%d", "s" if tls else "", shown, runner.addresses[0][1])

    def _reload(self) -> None:
        try:
            settings = self._load()
            # Refused, not deferred: a file for loopback needs no token, but this listener may.
            if (settings.listen, settings.tls) != (self._at_start.listen, self._at_start.tls):
                raise SettingsError("a change to listen or tls needs a restart")
            self._routes.token = _token(settings)
        except SettingsError as error:
            log.error("keeping the running settings: %s", error)
            return
        self._master.reconfigure(settings)
        log.info("reloaded the settings")


def _token(settings: ServiceSettings) -> str | None:
    return read_token(settings.token_file) if settings.token_file else None


def _tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError as error:
        raise SettingsError(
            f"cannot use {tls.cert_file} and {tls.key_file} as a PEM certificate and its"
            f" unencrypted key: {error.strerror}"
        ) from None
    return context
