"""A disk that fills up fails the save that filled it, and nothing else."""

import subprocess

import numpy as np
import pytest
from conftest import SERVER

import tensorwire as tw

# In a mount namespace, so that the small disk goes with the server. It holds all that is written.
SCRIPT = """
mount -t tmpfs -o size=24m small "$1" && cd "$1" && echo 'ann secret-1' >tokens &&
TMPDIR=$1 exec "$2" serve --port 0 --exit-with-stdin --tokens-file tokens --storage files \
  --cache-dir cache 2>log
"""


@pytest.mark.slow
def test_a_full_disk_fails_only_saves(tmp_path):
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", SCRIPT, "sh", tmp_path, SERVER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not (line := process.stdout.readline()):
            pytest.skip("needs a mount namespace")
        url = line.split()[-1].decode()
        with tw.connect(url, "secret-1"):
            for size in 1 << 22, 1 << 16, 1:
                with pytest.raises(tw.ResourceExhaustedError, match="the disk is full"):
                    for at in range(100):
                        tw.io.save(f"{size}-{at}.npy", tw.asarray(np.zeros(size, "uint8")))
        # These log their start, and need kernels that no cache has.
        for _ in range(40):
            with tw.connect(url, "secret-1"):
                assert float(tw.sum(tw.asarray([1.5, 2.0]) * 2)) == 7
        with tw.connect(url, "secret-1"):
            assert [x.size for x in tw.io.load("4194304-0.npy").values()] == [1 << 22]
