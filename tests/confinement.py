"""Run part of a test in a forked process, which may be capped, or killed, without harm to the others."""

import functools
import os
import resource
import sys
import traceback
import warnings
from pathlib import Path


def memory_in_use():
    """The bytes of address space, and those of them that are resident."""
    size, resident, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return size * resource.getpagesize(), resident * resource.getpagesize()


def cap(kind, limit):
    resource.setrlimit(kind, (limit, resource.getrlimit(kind)[1]))


def exit_status(work):
    """0 if `work` returns, 1 if it raises, or minus the signal that ended it."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of forking beside threads
        child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        cap(resource.RLIMIT_CORE, 0)
        work()
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    else:
        os._exit(0)
    finally:  # even if there is no memory left to report in
        os._exit(1)


def capped(megabytes=256, seconds=10):
    """Let a test take only so much more memory, and so much processor time, which a busy machine does not stretch."""

    def decorate(test):
        @functools.wraps(test)
        def capped_test(**arguments):
            def work():
                cap(resource.RLIMIT_AS, memory_in_use()[0] + (megabytes << 20))
                cap(resource.RLIMIT_CPU, seconds)
                test(**arguments)

            assert exit_status(work) == 0, "see the captured stderr; -24 means that time ran out"

        return capped_test

    return decorate
