"""A script that stops our llama-server when we end without doing so, as after SIGKILL.

It reads the server's pid, then waits: the system closes the pipe however its writer dies.
"""

import shutil
import sys
from contextlib import suppress

import psutil

if __name__ == "__main__":
    with suppress(ValueError, psutil.NoSuchProcess):  # it never started, or has ended
        server = psutil.Process(int(sys.stdin.readline()))
        sys.stdin.read()
        server.kill()  # psutil makes sure that the pid has not been reused
    sys.stdin.read()  # the log is needed until then
    shutil.rmtree(sys.argv[1], ignore_errors=True)
