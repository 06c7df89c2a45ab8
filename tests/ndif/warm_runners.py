"""The sandbox's runners as forks of one process that has done their imports, which take ten seconds a job."""

import multiprocessing
import os
import runpy
import subprocess
import sys
from types import SimpleNamespace

from ndif.services.ray.sandbox import host

_FORKS = multiprocessing.get_context("forkserver")


def _run(command, env):
    _python, _, module, *arguments = command
    os.environ.clear()
    os.environ.update(env)
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__")


class Fork:
    """As much of a Popen as NDIF uses."""

    def __init__(self, command, env, **_):
        self._process = _FORKS.Process(target=_run, args=(command, env))
        self._process.start()
        self.terminate, self.kill = self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)


def install():
    _FORKS.set_forkserver_preload([__name__, "ndif.services.ray.sandbox.nns", "transformers.pipelines"])
    host.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": Fork})
