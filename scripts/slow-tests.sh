#!/bin/sh
# Runs the tests that would take `npm test` past ten minutes.
set -eu
cd "$(dirname "$0")/.."
scripts/setup.sh

run() { node --import tsx --test --test-concurrency=2 --test-reporter=spec "$@"; }
# `npm test` gives the kernels only this CPU's best instruction set.
kernels=$(grep -l '^import .*\btargets\b' test/*/*.test.ts)
run test/*/*.slow.ts $kernels
# Without AVX-512, portable code stands in for its layout.
grep -qs avx512f /proc/cpuinfo || (
  export TENSORWIRE_TEST_WIDE=1
  run test/compiler/random-graphs.test.ts test/devices/matmul.test.ts test/compiler/maths.test.ts
)
.venv/bin/pytest -n 2 --dist worksteal -m slow
