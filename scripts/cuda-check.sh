#!/usr/bin/env bash
# Checks what can be checked of the CUDA back end with no GPU. Needs Linux, micromamba and a C++ compiler.
# Arguments name some of the files in test/devices/cuda; by default, all run.
set -euo pipefail
cd "$(dirname "$0")/.."

platform=linux-64
[[ $(uname -m) == aarch64 ]] && platform=linux-aarch64
for version in 12.9 13.0; do
  kit="${XDG_CACHE_HOME:-$HOME/.cache}/tensorwire-ci/cuda-$version"
  if [[ ! -e $kit/fetched ]]; then
    # Without dependencies, since cuBLAS's headers would bring half a gigabyte of kernels.
    micromamba create --yes --quiet --no-deps --prefix "$kit" --channel conda-forge \
      libcublas-dev cuda-{version,nvrtc,nvrtc-dev}="$version" \
      cuda-{cudart-dev,driver-dev,crt-dev,cccl}_"$platform"="$version"
    touch "$kit/fetched"
  fi
  export "TENSORWIRE_CUDA_${version%.*}=$(echo "$kit"/targets/*)"
done
(($#)) || set -- test/devices/cuda/*.check.ts
node --import tsx --test --test-reporter=spec "$@"
