"""Set up `.venv` if need be, then run pytest in it: `python3 bootstrap.py -m gpu`."""

import hashlib
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
STAMP = VENV / "bootstrap-stamp"  # marks the folder as ours; empty until an install has finished
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 14)  # the newest that our torch has a wheel for


def main() -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"ticketproof needs Python 3.11 or newer, and this is {sys.version.split()[0]}")
    os.chdir(ROOT)
    if VENV.exists() and not STAMP.exists():
        say("Using your own .venv as it is. Delete it to have one set up.")
    else:
        set_up()
    run_pytest(sys.argv[1:])


def set_up() -> None:
    project = (ROOT / "pyproject.toml").read_text("utf-8")
    spare_cuda = sys.platform == "linux" and not wants_cuda()  # only there does PyPI bundle it
    pins = [
        Path(file).read_bytes()
        for file in os.environ.get("PIP_CONSTRAINT", "").split()
        if Path(file).is_file()
    ]
    stamp = hashlib.sha256(repr([project, pins, str(ROOT), spare_cuda]).encode()).hexdigest()
    if STAMP.exists() and STAMP.read_text() == stamp and shutil.which("python", path=PROGRAMS):
        return
    torch = "torch==" + re.search(r'"torch>=([\d.]+)"', project)[1]  # the release that we test
    if sys.version_info[:2] > NEWEST_PYTHON:
        sys.exit(f"{torch} has no wheel for Python {platform.python_version()}. Use 3.11 to 3.14.")
    if sys.platform == "darwin" and platform.machine() == "x86_64":
        sys.exit(f"{torch} has no wheel for an Intel Mac. On Apple silicon, use an arm64 Python.")
    say(f"Setting up {VENV}. This takes a few minutes, once.")
    empty_venv()
    run([sys.executable, "-m", "venv", VENV], "Cannot create .venv.")
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--disable-pip-version-check"]
    if spare_cuda:
        run(
            [*pip, "--no-deps", "--retries=1", f"--index-url={CPU_INDEX}", f"{torch}+cpu"],
            f"Cannot install torch's CPU build from {CPU_INDEX}. Run this again or, to take "
            "PyPI's CUDA build of several GB instead, set BOOTSTRAP_CUDA=1.",
        )
    run([*pip, torch, "--editable", ".[dev]"], "The install failed. Run this again to redo it.")
    STAMP.write_text(stamp)


def wants_cuda() -> bool:
    if os.environ.get("BOOTSTRAP_CUDA") == "1":
        return True
    try:
        return b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout
    except OSError:
        return False


def empty_venv() -> None:
    """The stamp stays throughout, so that the folder is still ours after an interruption."""
    VENV.mkdir(exist_ok=True)
    STAMP.write_text("")
    for path in set(VENV.iterdir()) - {STAMP}:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def run(command: list, failure: str) -> None:
    if subprocess.call(command):
        sys.exit(failure)


def run_pytest(arguments: list) -> None:
    if not (pytest := shutil.which("pytest", path=PROGRAMS)):
        sys.exit(f"{VENV} has no pytest. Delete the folder, and run this again.")
    os.environ["PATH"] = os.pathsep.join([str(PROGRAMS), *os.get_exec_path()])
    if os.name == "posix":
        os.execv(pytest, [pytest, *arguments])
    signal.signal(signal.SIGINT, lambda *_: None)  # pytest gets Ctrl-C too, and reports
    sys.exit(subprocess.call([pytest, *arguments]))


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
