#!/bin/sh
# Runs SciPy's own tests of its array API functions on our tensors. It is too long for CI.
#   scripts/scipy-suite.sh [PACKAGE [PYTEST-ARG...]]    by default special, stats, fft and signal
set -eu
cd "$(dirname "$0")/.."
scripts/setup.sh

# The server is there for the client to start.
export SCIPY_ARRAY_API=1 PYTHONPATH="$PWD/scripts" PATH="$PWD/.venv/bin:$PATH"
[ $# -gt 0 ] || set -- fft scipy.special scipy.signal scipy.stats
package=$1
shift
exec python -m pytest -c /dev/null -p no:cacheprovider -p scipy_backend -q --tb=native \
  -m "array_api_backends and not slow" --pyargs "scipy.$package" "$@"
