"""Real processes without the cold start: forks of a server that has imported JAX and the trainer.

Each takes signals and starts its own JAX as a new interpreter does, three seconds sooner.
"""

import functools
import multiprocessing
import os
import runpy
import subprocess
import sys
from multiprocessing.connection import Connection


class Forked:
    """`python -m module ...` or `python -c code ...`, with the methods of `subprocess.Popen`.

    `stdout` and `stderr` are file descriptors.
    """

    def __init__(self, command, cwd, env=None, stdout=1, stderr=2):
        self.args = [str(word) for word in command]
        context, _ = _server()
        umask = os.umask(0o022)
        os.umask(umask)
        with Connection(os.dup(stdout)) as out, Connection(os.dup(stderr)) as err:
            arguments = (self.args, cwd, dict(env or os.environ), umask, out, err)
            self._process = context.Process(target=_become, args=arguments, daemon=True)
            self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()


class ForkingSubprocess:
    """Stands in for the module `subprocess` where wx launches a trainer."""

    def __getattr__(self, name):
        return getattr(subprocess, name)

    def Popen(self, command, **options):
        """Fork, unless there is a launcher, or a test has changed what the imports read."""
        is_plain = command[:3] == [sys.executable, "-P", "-m"]
        if is_plain and _server()[1] == _import_settings():
            return Forked(command, options["cwd"], options.get("env"), stdout=options["stdout"])
        return subprocess.Popen(command, **options)


def _import_settings():
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("JAX_", "NUMBA_", "PYTHON"))
    }


@functools.cache
def _server():
    """The context whose first process starts the server, and the settings that it imports with."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["warm_imports"])
    return context, _import_settings()


def _become(command, cwd, environment, umask, out, err):
    os.dup2(out.fileno(), 1)
    os.dup2(err.fileno(), 2)
    os.chdir(cwd)
    os.umask(umask)
    os.environ.clear()
    os.environ.update(environment)
    option, program, *arguments = command[2:] if command[1] == "-P" else command[1:]
    sys.argv = [option, *arguments]
    if option == "-c":
        exec(program, {"__name__": "__main__"})
    else:
        sys.modules.pop(program, None)
        runpy.run_module(program, run_name="__main__", alter_sys=True)
