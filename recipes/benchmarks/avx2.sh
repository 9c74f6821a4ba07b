#!/bin/sh
# `make bench` with every contender held to AVX2, as on most laptops.
# Usage: recipes/benchmarks/avx2.sh [OUTPUT=DIR]
set -eu
export MKL_ENABLE_INSTRUCTIONS=AVX2 ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2
export OPENBLAS_CORETYPE=Haswell
make bench "$@"
