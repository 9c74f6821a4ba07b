#!/bin/sh
# The step benchmark with every contender held to AVX2, as on most laptops. Run `make bench` first.
set -eu
export MKL_ENABLE_INSTRUCTIONS=AVX2 ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2
export OPENBLAS_CORETYPE=Haswell NUMBA_CPU_NAME=skylake NUMBA_CPU_FEATURES=+avx2,+fma
.venv/bin/python -m recipes.speed.bench --cases 'mdlstm 384' 'mdlstm epoch' 'lstm epoch' \
    'lstm 300' 'lstm 300, ivon-opt' 'deep 300' 'deep 300, ivon-opt' "$@"
