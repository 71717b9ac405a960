"""The guest has the layout that was asked for, so a green run means what it seems to."""

from agentd.cgroups.layout import UNIFIED, Layout
from tests.systemd.units import LAYOUT, V2


def test_the_hierarchies_are_those_of_the_layout():
    points = {name: root.mount_point for name, root in Layout.find("/").roots.items()}
    if V2:
        assert points == {UNIFIED: "/sys/fs/cgroup"}
    else:
        assert points["cpu"] == points["cpuacct"] == "/sys/fs/cgroup/cpu,cpuacct"
        assert points.get(UNIFIED) == ("/sys/fs/cgroup/unified" if LAYOUT == "hybrid" else None)
