#!/bin/sh
# Runs the device suite and then the benchmarks on this machine's GPU: through CUDA if the driver
# is there, or else the best that WebGPU has. Arguments go to bench/run.py.
set -eu
cd "$(dirname "$0")/.."
scripts/setup.sh
device=GPU:0
if dist/cli/main.js doctor | grep -q device:CUDA:0; then device=CUDA:0; fi
dist/cli/main.js doctor --device "$device"
scripts/device-suite.sh "$device"
scripts/python.sh bench/run.py --device "$device" "$@"
