#!/bin/sh
# Runs the kernels, the op table and the digit model on one GPU: by default, the best real one.
set -eu
cd "$(dirname "$0")/.."
export TENSORWIRE_TEST_DEVICE="${1:-GPU:0}"
scripts/setup.sh
node --import tsx --test --test-reporter=spec test/devices/gpu/*.test.ts
.venv/bin/python -m pytest -o "pythonpath=clients/python clients/python/tests bench" \
  clients/python/tests/on_device/check_*.py
