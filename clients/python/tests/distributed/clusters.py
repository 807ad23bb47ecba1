"""Real clusters on loopback, and what the tests ask of their tasks."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import SERVER
from probes import eventually, metric

import tensorwire as tw


class Cluster:
    def __init__(self, launcher, size, logs):
        self.launcher, self.size, self._logs = launcher, size, logs
        lines = sorted(launcher.stdout.readline() for _ in range(size))
        assert all(lines), self.logs()
        self.urls = [line.split()[-1] for line in lines]
        self.url = self.urls[0]

    def logs(self):
        return os.pread(self._logs.fileno(), 1 << 24, 0).decode()

    def pid(self, task):
        eventually(lambda: f'"task":{task},' in self.logs())
        return json.loads(re.search(rf'{{[^{{}}]*"task":{task},[^{{}}]*}}', self.logs())[0])["pid"]

    def metric(self, task, name):
        return metric(self.urls[task], name)


@contextlib.contextmanager
def running_cluster(size, *flags, launch=(), mpiexec="mpiexec", ends_with_stdin=True):
    if not shutil.which(mpiexec):
        pytest.skip("needs MPICH's mpiexec")
    env = {name: value for name, value in os.environ.items() if not name.startswith("TENSORWIRE_")}
    # Otherwise UCX listens on every interface.
    env.setdefault("UCX_TLS", "sm,self")
    serve = [SERVER, "serve", "--cluster", "mpi", "--port", "0", *flags]
    serve += ["--exit-with-stdin"] * ends_with_stdin
    command = [mpiexec, *launch, "-n", str(size), *serve]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryFile() as logs,
        subprocess.Popen(command, env=env, text=True, stderr=logs, **pipes) as launcher,
    ):
        try:
            yield Cluster(launcher, size, logs)
        finally:
            launcher.terminate()


def require_no_tensors(urls):
    eventually(lambda: not any(metric(url, "tensorwire_memory_bytes") for url in urls))


def in_sessions(urls, work):
    """Runs `work(index)` at once in a session on each URL. Gives the results, or the errors."""

    def run(index):
        sessions[index] = tw.connect(urls[index])
        try:
            return work(index)
        except tw.Error as error:
            return error

    sessions = [None] * len(urls)
    try:
        with ThreadPoolExecutor(len(urls)) as pool:
            return list(pool.map(run, range(len(urls))))
    finally:
        for session in filter(None, sessions):
            session.close()
