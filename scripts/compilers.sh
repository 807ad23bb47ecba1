#!/usr/bin/env bash
# Runs the kernels' tests with each C compiler that is given, as CC would name it.
# Those after --brief get only the kernels that every program uses.
set -euo pipefail
cd "$(dirname "$0")/.."

cache=$(mktemp -d)
trap 'rm -rf "$cache"' EXIT
tests=(test/devices/{compilers,fused,matmul,dots,attention,windows,sorting,fft}.test.ts test/compiler/maths.test.ts)
for compiler in "$@"; do
  if [[ $compiler == --brief ]]; then
    tests=("${tests[@]:0:3}")
    continue
  fi
  echo "Kernels with $compiler"
  RANDOM_GRAPHS=20 CC=$compiler XDG_CACHE_HOME=$cache node --import tsx --test --test-concurrency=2 --test-reporter=dot "${tests[@]}"
done
