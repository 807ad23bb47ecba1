#!/bin/sh
# Sets up, then runs the project's Python with the server on PATH.
set -eu
cd "$(dirname "$0")/.."
scripts/setup.sh
PATH="$PWD/.venv/bin:$PATH" exec python "$@"
