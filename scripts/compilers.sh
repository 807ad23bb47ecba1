#!/usr/bin/env bash
# Runs the kernels' tests with each C compiler that is given, as CC would name it.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=$(mktemp -d)
trap 'rm -rf "$cache"' EXIT
for compiler in "$@"; do
  echo "Kernels with $compiler"
  RANDOM_GRAPHS=20 CC=$compiler XDG_CACHE_HOME=$cache node --import tsx --test --test-concurrency=2 --test-reporter=dot \
    test/devices/{compilers,fused,matmul,dots,attention,windows,sorting,fft}.test.ts test/compiler/maths.test.ts
done
