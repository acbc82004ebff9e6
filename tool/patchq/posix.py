"""Every call that only POSIX systems have: locks, process groups, signals and the umask."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import IO, Any

# The arguments of Popen for a child that no signal to patchq's own group reaches.
OWN_GROUP: dict[str, Any] = {"start_new_session": True}
CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)

_GRACE_SECONDS = 3
# Its input ends when patchq dies, even by SIGKILL, and it then stops the group as `_stop` would have.
_GUARD = f'read -r _; kill -s TERM -- "-$0" && sleep {_GRACE_SECONDS} && kill -s KILL -- "-$0"'


def lock(file: IO[Any], *, shared: bool = False) -> None:
    """Wait for the file's lock. The system lets go of it when the file is closed, or its holder dies."""
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def try_lock(file: IO[str]) -> bool:
    """Take the file's lock if nobody has it, and return whether that was so."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def interrupt_on_termination() -> None:
    """Have SIGTERM and SIGHUP raise KeyboardInterrupt, so that children are stopped as the exception unwinds."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


@contextmanager
def stopping_group(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """Stop a child that has its own group, and all that it started, when the block ends or patchq dies."""
    with ExitStack() as stack:
        try:
            command = ["/bin/sh", "-c", _GUARD, str(child.pid)]
            silent = subprocess.DEVNULL
            guard = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, **OWN_GROUP)
            stack.callback(stack.enter_context(guard).kill)
            yield
        finally:
            _stop(child)


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Stop a process group. SIGTERM is given time first, as ninja must pass it on to its compilers' own groups."""
    deadline = time.monotonic() + _GRACE_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            child.poll()
            os.killpg(child.pid, 0)
            time.sleep(0.01)
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


@cache
def umask() -> int:
    """Return the process's umask. It is read once, as reading it changes it for a moment for all threads."""
    mask = os.umask(0)
    os.umask(mask)
    return mask


def usable_cores() -> int:
    """Count the cores that this process may use. A container may be given two of its host's hundred."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
