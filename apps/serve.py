"""Host the viewer on a server or in a container: `TEXBENDER_PASSWORD=... python apps/serve.py`.

It listens on every address, at the port in PORT. Any further arguments are those of `texbender ui`.
"""

import os
import sys

from texbender.apps.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["ui", "--host", "0.0.0.0", "--port", os.environ.get("PORT", "7860"), "--no-browser"]
    main()
