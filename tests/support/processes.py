"""Looking at the processes that a test has started."""

import time
from contextlib import suppress

import psutil


def family(pid):
    """The process and all its descendants."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []


def command_line(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def survivors(processes, seconds=20):
    """The command lines of those that do not end by themselves."""
    deadline = time.monotonic() + seconds
    while (left := [process for process in processes if alive(process)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    return [command_line(process) for process in left]


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def named(processes, start):
    """The live ones whose program's name begins so."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if process.name().startswith(start) and alive(process):
                found.append(process)
    return found


def chains(processes):
    return named(processes, "ordinal-")
