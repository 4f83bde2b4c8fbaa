"""Forked workers change how long a run takes, and nothing else."""

import os
import signal
import subprocess
import sys
import time

import pytest

import linkcheck
from linkcheck import pipeline
from linkcheck.policy.settings import Settings
from linkcheck.recover.device import images
from linkcheck.workers import in_workers
from tests.scenarios import builder

TASKS = 200


def run(work):
    with in_workers(work, TASKS, jobs=3) as results:
        return list(results)


@pytest.fixture
def forks(monkeypatch):
    """Makes any file worth forking for, and lists the forks."""
    made, fork = [], os.fork
    monkeypatch.setattr(images, "_BATCH_COST", 1)
    monkeypatch.setattr(pipeline, "_processors", lambda: 4)
    monkeypatch.setattr(os, "fork", lambda: made.append(1) or fork())
    return made


def test_tasks_are_shared_out_and_come_back_in_order():
    results = run(lambda task: time.sleep(0.005) or (task, os.getpid()))

    assert [task for task, _ in results] == list(range(TASKS))
    assert {process for _, process in results} - {os.getpid()}


@pytest.mark.parametrize("fatal", [0, 20])
def test_what_a_killed_worker_does_not_deliver_is_done_again(fatal):
    parent = os.getpid()

    def work(task):
        if task == fatal and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return str(task) * 1000

    assert run(work) == [str(task) * 1000 for task in range(TASKS)]


def test_with_no_room_for_the_workers_results_the_work_is_still_done(monkeypatch):
    monkeypatch.setattr(os, "pwrite", lambda *_: 0)

    assert run(lambda task: time.sleep(0.001) or str(task)) == list(map(str, range(TASKS)))


def test_no_task_is_done_twice(tmp_path):
    with (
        (tmp_path / "log").open("ab", buffering=0) as log,
        in_workers(lambda task: log.write(b"%d\n" % task), 20_000, 4) as results,
    ):
        list(results)

    assert sorted(map(int, (tmp_path / "log").read_bytes().split())) == list(range(20_000))


def test_a_bug_in_a_worker_is_raised():
    with pytest.raises(ZeroDivisionError):
        run(lambda task: 1 / task)


@pytest.mark.parametrize("room", [0, 1])
def test_with_too_little_room_for_processes_the_work_is_still_done(room, monkeypatch):
    forks = [os.fork] * room

    def fork():
        if not forks:
            raise BlockingIOError
        return forks.pop()()

    monkeypatch.setattr(os, "fork", fork)

    assert run(str) == [str(task) for task in range(TASKS)]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_run(ending):
    script = f"""
import os, signal, time
from linkcheck.workers import in_workers
signal.signal(signal.SIGINT, signal.default_int_handler)
with in_workers(lambda task: time.sleep(0.01), 10_000, jobs=2):
    os.kill(os.getpid(), {int(ending)})
    time.sleep(60)
"""
    # A worker that lived on would keep the pipes open.
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)

    assert result.returncode == -ending


@pytest.mark.parametrize(
    "name", [name for name in builder.NAMES if "merged" in name or "differ" in name]
)
def test_jobs_change_nothing(name, nvcc, forks):
    paths = [str(path) for path in builder.build(name, nvcc)]

    several, one = (pipeline.run(paths, Settings(), jobs=jobs, symbol="*") for jobs in (3, 1))

    assert several == one
    assert forks


def test_the_python_function_stays_in_its_callers_process(nvcc, forks):
    assert linkcheck.inspect(builder.build(builder.NAMES[0], nvcc)).coverage.images > 1
    assert not forks
