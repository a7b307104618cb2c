"""The script that every rule runs: `python launch.py JOB OPTIONS...`.

It imports Fyke from this directory and nothing else from around it, so that a job in a conda
environment uses that environment's libraries, from a checkout and from a wheel alike.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    spec = importlib.util.spec_from_file_location("fyke", Path(__file__).with_name("__init__.py"))
    assert spec is not None
    assert spec.loader is not None
    sys.modules["fyke"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["fyke"])

    from fyke.pipeline.job_runner import main

    main()
