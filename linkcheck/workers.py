"""Runs numbered tasks in forked processes, which inherit the open files that the tasks read.

Threads are slower here: they pass the interpreter's lock to and fro at every call to NumPy.
A pool of `multiprocessing` takes 50 ms to load and start, and needs that lock to hand out a task.
"""

import fcntl
import gc
import io
import math
import mmap
import os
import pickle
import signal
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any, NoReturn, TypeVar, cast

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_workers(
    function: Callable[[Item], Result], items: Sequence[Item], jobs: int, batch: int
) -> list[Result]:
    """A task is a `batch` of items, which should take longer than a worker takes to start."""

    def work(task: int) -> list[Result]:
        return list(map(function, items[task * batch : (task + 1) * batch]))

    tasks = math.ceil(len(items) / batch)
    with in_workers(work, tasks, jobs) as results:
        return list(chain(*results))


@contextmanager
def in_workers(
    work: Callable[[int], Result], tasks: int, jobs: int, *, last_first: bool = False
) -> Iterator[Iterator[Result]]:
    """The tasks start at once. Their results come in order, or in reverse with `last_first`.

    This process is one of the jobs. While it waits for a result it takes tasks from the end, so
    the work gets done even where workers cannot start or one is killed.
    """
    order = range(tasks)[:: -1 if last_first else 1]
    if (jobs := min(jobs, tasks)) < 2:
        yield map(work, order)
        return
    own: dict[int, Result] = {}
    is_taken = mmap.mmap(-1, tasks)  # Shared with the workers.

    def take(find: Callable[[bytes, int], int], least: int) -> int | None:
        """Under the lock, since a task that writes to a file must not run twice."""
        with mailbox.locked():
            if (task := find(b"\0", least)) < 0:
                return None
            is_taken[task] = True
            return task

    def serve() -> None:
        while (task := take(is_taken.find, 0)) is not None:
            mailbox.put(task, work(task))

    def result(task: int) -> Result:
        while task not in own and not mailbox.has(task):
            if (last := take(is_taken.rfind, task)) is not None:
                own[last] = work(last)
            elif not mailbox.wait() and not mailbox.has(task):
                return work(task)
        return own.pop(task) if task in own else cast(Result, mailbox.get(task))

    with ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.TemporaryFile())
            mailbox, lifeline = _Mailbox(file.fileno(), _Pipe(stack), tasks), _Pipe(stack)
        except OSError:
            yield map(work, order)
            return
        # Python warns of forking with threads, but the only other one draws the progress bar.
        with suppress(OSError), warnings.catch_warnings(action="ignore"):
            for _ in range(jobs - 1):
                stack.callback(_kill, os.fork() or _be_a_worker(serve, lifeline))
        mailbox.bell.writer.close()  # It falls silent once the workers have ended.
        yield map(result, order)


class _Pipe:
    def __init__(self, stack: ExitStack) -> None:
        reader, writer = os.pipe()
        self.reader = stack.enter_context(io.FileIO(reader))
        self.writer = stack.enter_context(io.FileIO(writer, "w"))


class _Mailbox:
    """A file that carries the results. A pipe holds 64 KiB, so while the parent was busy, one large
    result would hold up all the workers."""

    def __init__(self, descriptor: int, bell: _Pipe, tasks: int) -> None:
        self._descriptor, self.bell = descriptor, bell
        shared = memoryview(mmap.mmap(-1, 2 * 8 * tasks)).cast("q")
        self._starts, self._sizes = shared[:tasks], shared[tasks:]

    def put(self, task: int, result: object) -> None:
        data = pickle.dumps(result, pickle.HIGHEST_PROTOCOL)
        with self.locked():
            start = os.fstat(self._descriptor).st_size
            os.ftruncate(self._descriptor, start + len(data))
        if os.pwrite(self._descriptor, data, start) < len(data):
            raise OSError("no room for a result")
        with self.locked():
            self._starts[task], self._sizes[task] = start, len(data)
        self.bell.writer.write(b"!")

    def has(self, task: int) -> bool:
        return bool(self._sizes[task])

    def wait(self) -> bool:
        """For another result. False if no worker is left."""
        return bool(self.bell.reader.read(io.DEFAULT_BUFFER_SIZE))

    def get(self, task: int) -> Any:
        with self.locked():
            start, size = self._starts[task], self._sizes[task]
        return pickle.loads(os.pread(self._descriptor, size, start))

    @contextmanager
    def locked(self) -> Iterator[None]:
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)


def _be_a_worker(serve: Callable[[], None], lifeline: _Pipe) -> NoReturn:
    """It ends at any failure. The parent then does that task itself, and so meets a bug too."""

    def end_with_parent() -> None:
        lifeline.reader.read()
        os._exit(1)

    try:
        gc.disable()  # It would touch, and so copy, all of the parent's memory.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        lifeline.writer.close()
        threading.Thread(target=end_with_parent).start()
        serve()
    finally:
        os._exit(0)


def _kill(worker: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):  # Where SIGCHLD is ignored, it is gone.
        os.kill(worker, signal.SIGKILL)
        os.waitpid(worker, 0)
