"""The command under `linkcheck run` keeps its streams and its signals. No GPU is needed."""

import os
import signal
import subprocess
import sys

import pytest

from linkcheck.watch.build import recorder
from tests.scenarios import builder
from tests.watch.watching import command, watch


def test_it_keeps_its_input_and_output_and_the_report_goes_to_stderr(tmp_path):
    run = watch(["cat"], tmp_path, input="unchanged\n")

    assert (run.status, run.stdout) == (3, "unchanged\n")
    assert "not watched: " in run.stderr


@pytest.mark.parametrize(
    ("script", "words"),
    [("exit 7", "exited with status 7"), ("kill -SEGV $$", "was ended by signal 11")],
)
def test_a_failure_is_exit_code_2_and_says_how(script, words, tmp_path):
    run = watch(["sh", "-c", script], tmp_path)

    assert run.status == 2
    assert f"the command {words}" in run.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_it_gets_our_signals(number):
    script = f"""if True:
        import os, signal, time
        signal.signal({int(number)}, lambda *_: os._exit(9))
        print(flush=True)
        time.sleep(60)"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    watcher = [*command(), sys.executable, "-c", script]
    with subprocess.Popen(watcher, start_new_session=True, **pipes) as process:
        process.stdout.readline()
        process.send_signal(number)

        assert "exited with status 9" in process.communicate(timeout=30)[1]


def test_it_gets_no_variable_that_linkcheck_set_for_itself(run_linkcheck, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)

    variables = run_linkcheck("run", "env", env={"MINE": "a=b"}).stdout

    assert "MINE=a=b" in variables and "OPENBLAS_NUM_THREADS" not in variables


def test_options_after_its_name_are_its_own(run_linkcheck):
    assert run_linkcheck("run", "echo", "--save", "-v").stdout == "--save -v\n"


@pytest.mark.parametrize(
    ("arguments", "environment", "code", "words"),
    [
        (["--", "no-such-program"], {}, 2, "cannot run no-such-program"),
        ([], {}, 2, "give a command"),
        (["--from", "missing.json"], {}, 2, "cannot read missing.json"),
        (["--baseline", "missing.json", "echo", "ran"], {}, 2, "no baseline missing.json"),
        (["true"], {"CUDA_INJECTION64_PATH": "libprofiler.so"}, 3, "another profiler holds CUPTI"),
    ],
)
def test_what_stops_it_from_starting(arguments, environment, code, words, run_linkcheck):
    done = run_linkcheck("run", *arguments, env=environment)

    assert (done.returncode, done.stdout, words in done.stderr) == (code, "", True), done.stderr


def test_a_program_that_never_starts_cuda_is_judged_by_what_it_links(nvcc, tmp_path):
    libraries = builder.build("exported-kernel-in-dependency", nvcc)
    (source := tmp_path / "main.cpp").write_text("int main() {}")
    folders = os.pathsep.join(str(library.parent) for library in libraries)
    link = ["g++", source, "-Wl,--no-as-needed", *libraries, f"-Wl,-rpath,{folders}"]
    subprocess.run([*link, "-o", tmp_path / "main"], check=True)

    run = watch([tmp_path / "main"], tmp_path, env={**os.environ, "LD_LIBRARY_PATH": folders})

    assert (run.status, [f["rule"] for f in run.serious]) == (1, ["interposed-launcher"])


def test_the_recorder_compiles_and_exports_only_its_entry():
    symbols = subprocess.run(
        ["nm", "-D", "--defined-only", recorder()], capture_output=True, text=True
    )

    assert [line.split()[-1] for line in symbols.stdout.splitlines()] == ["InitializeInjection"]
