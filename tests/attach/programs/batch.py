"""A batch script that pauses at "queued" before it starts its command."""

import subprocess
import sys

from handshake import pause_at

pause_at("queued")
sys.exit(subprocess.run(sys.argv[1:]).returncode)
