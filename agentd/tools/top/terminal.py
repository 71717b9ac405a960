"""Showing frames, and leaving the terminal as it was found."""

import locale
import logging
import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

from rich.console import Console, Group

from agentd.tools.top.canvas import Canvas
from agentd.tools.top.feed import Feed
from agentd.tools.top.frame import draw

LOOK_EVERY_S = 0.1
SIGNALS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP)
KEYBOARD = 0


def show(feed: Feed, *, once: bool) -> None:
    """One frame if `once` or if there is no screen to draw on; otherwise until told to quit."""
    console = Console()
    feed.read()  # a failure to start is an ordinary error, on the ordinary screen
    if once or not sys.stdout.isatty() or console.is_dumb_terminal:
        console.print(Group(*draw(feed.view(), _canvas(console))))
        return
    logging.disable()  # it would write across the frame, which shows faults as warnings
    Thread(target=feed.follow, daemon=True).start()
    while _show_until_interrupted(feed, console) == signal.SIGTSTP:
        signal.raise_signal(signal.SIGTSTP)


def _show_until_interrupted(feed: Feed, console: Console) -> int | None:
    """Returns the signal that ended it, if one did."""
    drawn = None
    with _caught_signals() as caught, _keys() as keyboards, console.screen() as screen:
        while not caught:
            columns, lines = os.get_terminal_size(sys.stdout.fileno())
            console.size = columns or 80, lines or 24
            view = feed.view()
            if (showing := (view._replace(time=int(view.time)), console.size)) != drawn:
                screen.update(Group(*draw(view, _canvas(console), hint="q quits")))
                drawn = showing
            if select.select(keyboards, [], [], LOOK_EVERY_S)[0]:
                typed = os.read(KEYBOARD, 256)
                if not typed or b"q" in typed.lower():
                    return None
    return caught[0]


def _canvas(console: Console) -> Canvas:
    """Python writes UTF-8 even in the C locale, so the locale is asked as well."""
    ascii_only = console.options.ascii_only or locale.getencoding() != "UTF-8"
    return Canvas(console.width, console.height, ascii_only)


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    caught: list[int] = []
    before = {s: signal.signal(s, lambda signum, _: caught.append(signum)) for s in SIGNALS}
    try:
        yield caught
    finally:
        for signum, handler in before.items():
            signal.signal(signum, handler)


@contextmanager
def _keys() -> Iterator[list[int]]:
    """The descriptors, one or none, on which each key now arrives at once and without echo."""
    if not os.isatty(KEYBOARD):
        yield []
        return
    before = termios.tcgetattr(KEYBOARD)
    tty.setcbreak(KEYBOARD)
    try:
        yield [KEYBOARD]
    finally:
        if os.isatty(KEYBOARD):  # not once it has hung up
            termios.tcsetattr(KEYBOARD, termios.TCSAFLUSH, before)
