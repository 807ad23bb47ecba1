"""A bundle's entry point: it unpacks itself into a temporary folder, and runs the check there."""

import os
import runpy
import sys
import tempfile
import zipfile

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit(f"The check needs Python 3.10 or later, and this is {sys.version.split()[0]}.")

with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as folder:
    with zipfile.ZipFile(os.path.dirname(__file__)) as bundle:
        for member in bundle.infolist():
            # Python leaves out the permissions, which a zip file keeps in these bits.
            os.chmod(bundle.extract(member, folder), member.external_attr >> 16)
    sys.path[0] = os.path.join(folder, "gpu-check")
    runpy.run_module("main", run_name="__main__")
