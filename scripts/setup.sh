#!/bin/sh
# Installs what is missing or out of date, then builds. Quick when nothing has changed.
set -eu
cd "$(dirname "$0")/.."

if ! cmp -s package-lock.json node_modules/.installed; then
  echo "Installing the Node packages"
  # Native parts come prebuilt in their packages, so no install script needs to run.
  npm ci --ignore-scripts --loglevel=error
  cp package-lock.json node_modules/.installed
fi

if ! cmp -s requirements.txt .venv/.installed; then
  echo "Installing the Python packages into .venv"
  "${PYTHON:-python3}" -m venv .venv
  .venv/bin/pip install --quiet --requirement requirements.txt
  .venv/bin/pip install --quiet --no-deps --no-build-isolation --editable clients/python
  cp requirements.txt .venv/.installed
fi

npm run --silent build
# As pip does for an install that is not editable.
.venv/bin/python -m compileall -q clients/python/tensorwire
# With .venv on PATH, the client can then start a private server.
ln -sf ../../dist/cli/main.js .venv/bin/tensorwire
