"""Started by the keeper, with its connection, a log style and the configuration's path."""

import asyncio
import sys
from pathlib import Path

from mendd.base import linux
from mendd.daemon.main import serve
from mendd.home import Home

linux.return_large_blocks()
fd, style, config = sys.argv[1:]
asyncio.run(serve(int(fd), Home(Path(config)), readable=style == "console"))
