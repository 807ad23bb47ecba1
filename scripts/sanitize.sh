#!/usr/bin/env bash
# Runs the op table with the generated C under AddressSanitizer and UBSan. Needs gcc.
set -eu
cd "$(dirname "$0")/.."
scripts/setup.sh

# The sanitizer's runtime must be loaded before Node's own libraries, and into nothing else.
shims=$(mktemp -d)
trap 'cat "$shims"/report.* 2>/dev/null || true; rm -rf "$shims"' EXIT
cat >"$shims/node" <<EOF
#!/bin/sh
LD_PRELOAD='$(gcc -print-file-name=libasan.so)' exec '$(command -v node)' "\$@"
EOF
cat >"$shims/gcc" <<EOF
#!/bin/sh
LD_PRELOAD= exec '$(command -v gcc)' "\$@" -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
EOF
chmod +x "$shims/node" "$shims/gcc"

export PATH="$shims:$PATH" CC="$shims/gcc" XDG_CACHE_HOME="$shims" TENSORWIRE_TEST_FUSED=1
export ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1:log_path=$shims/report"
export UBSAN_OPTIONS="log_path=$shims/report"

if node --import tsx test/devices/overrun.ts 2>/dev/null || ! grep -q 'WRITE of size' "$shims"/report.*; then
  echo "The sanitizer missed a write past the end of a buffer." >&2
  exit 1
fi
rm "$shims"/report.*
# Gradients, traces and unknown sizes run the same ops, so their tests would add time but no kind of kernel.
.venv/bin/pytest -x -n 2 --dist worksteal -m 'not slow' "$@" \
  clients/python/tests/test_{ops,in_place,appending,quantize,packing}.py
