"""A reader goes from nothing to a job, a container, a dry run and a purge, by the manual alone.

Each test goes on where the one before it ended.
"""

from pathlib import Path

import pytest

from tests import manual
from tests.systemd.engines import engine_with_an_image


@pytest.fixture(scope="module")
def docker(tmp_path_factory):
    with engine_with_an_image("docker", "busybox", tmp_path_factory.mktemp("image")):
        yield


def test_getting_started():
    manual.follow("docs/getting-started.md", cwd="/src/given")


def test_the_readme():
    manual.follow("README.md")


def test_containers(docker):
    manual.follow("docs/containers.md")


def test_operations(docker):
    manual.follow("docs/operations.md")
    assert not Path("/etc/sublet").exists()
    assert not Path("/usr/lib/sublet").exists()
