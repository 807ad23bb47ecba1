#!/usr/bin/env bash
# Checks what can be checked of the CUDA back end with no GPU. Needs Linux, micromamba and a C++ compiler.
set -euo pipefail
cd "$(dirname "$0")/.."

kit="${XDG_CACHE_HOME:-$HOME/.cache}/tensorwire-ci/cuda-12.9"
platform=linux-64
[[ $(uname -m) == aarch64 ]] && platform=linux-aarch64
if [[ ! -e $kit/fetched ]]; then
  # Without dependencies, since cuBLAS's headers would bring half a gigabyte of kernels.
  micromamba create --yes --quiet --no-deps --prefix "$kit" --channel conda-forge \
    {cuda-nvrtc,cuda-nvrtc-dev,libcublas-dev}=12.9 \
    cuda-{cudart-dev,driver-dev,crt-dev,cccl}_"$platform"=12.9
  touch "$kit/fetched"
fi
TENSORWIRE_CUDA_KIT=$(echo "$kit"/targets/*) \
  node --import tsx --test --test-reporter=spec test/devices/cuda/*.check.ts
