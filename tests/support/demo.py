"""The real `stationwatch demo` process."""

import os
import re
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support.daemon import COMMAND
from tests.support.programs import wait_until


@contextmanager
def running_demo(folder, *arguments):
    """In a process group of its own, as in a terminal. Its temporary files go to `folder`/tmp."""
    (folder / "tmp").mkdir()
    path, env = folder / "demo.log", os.environ | {"TMPDIR": str(folder / "tmp")}
    with path.open("w") as log:
        command = [*COMMAND, "demo", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env, process_group=0)

    def wait_for(pattern):
        def found():
            assert process.poll() is None, path.read_text()
            return re.search(pattern, path.read_text())

        return wait_until(found, 120, path.read_text)

    try:
        url = wait_for(r"The page: (\S+)/\n")[1]
        yield SimpleNamespace(process=process, url=url, wait_for=wait_for, output=path.read_text)
    finally:
        process.kill()
        process.wait()
