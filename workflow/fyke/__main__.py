"""`python -m fyke`."""

import sys

from fyke.cli.main import main

sys.exit(main())
