"""Real Docker and Podman."""

import contextlib
import shutil
import tarfile
from pathlib import Path

from tests.systemd.units import run

DOCKERD = ("dockerd", "--iptables=false", "--bridge=none", "--data-root=/var/tmp/docker")
PODMAN_STORAGE = """[storage]
driver = "vfs"
runroot = "/run/containers/storage"
graphroot = "/var/tmp/podman"
"""


@contextlib.contextmanager
def engine_with_an_image(name, image, scratch):
    """Its API is on the default socket. The image has /busybox, which is also `sleep`."""
    if name == "docker":
        run("systemd-run", "--unit=dockerd", "--service-type=notify", *DOCKERD)
        units = ["dockerd.service"]
    else:
        Path("/etc/containers/storage.conf").write_text(PODMAN_STORAGE)
        run("systemctl", "start", "podman.socket")
        units = ["podman.socket", "podman.service"]
    with tarfile.open(scratch / "image.tar", "w", dereference=True) as archive:
        for path in ("busybox", "bin/sleep"):
            archive.add(shutil.which("busybox"), path)
    run(name, "import", scratch / "image.tar", image)
    try:
        yield
    finally:
        if containers := run(name, "ps", "--all", "--quiet").split():
            run(name, "rm", "--force", *containers)
        run("systemctl", "stop", *units)
