#!/bin/sh
# Runs the device suite and then the benchmarks on this machine's GPU. With none, it packs them.
exec "$(dirname "$0")/python.sh" gpu-check/main.py "$@"
