"""`python -m exactcm`."""

import sys

from exactcm.cli import main

sys.exit(main())
