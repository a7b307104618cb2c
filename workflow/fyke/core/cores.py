"""The number of cores that this process may use."""

import math
import os
from pathlib import Path


def count_usable_cores(root: Path = Path("/")) -> int:
    """Return the cores of this process's CPU affinity, limited by any cgroup CPU quota.

    `root` is the directory under which `proc` and `sys` are mounted.
    """
    core_count = os.process_cpu_count() or 1
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # cgroup v2 lists no controller. A quota on any ancestor applies too.
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        group = Path(path.lstrip("/"))
        for directory in (mount / ancestor for ancestor in (group, *group.parents)):
            if (directory / names[0]).exists():
                quota, period = " ".join((directory / name).read_text() for name in names).split()
                if quota not in ("max", "-1"):
                    core_count = min(core_count, math.ceil(int(quota) / int(period)))
    return core_count
