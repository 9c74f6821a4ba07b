#!/bin/sh
# The main cases, with every contender held to AVX2, as on most laptops. Run `make bench` first.
set -eu
export MKL_ENABLE_INSTRUCTIONS=AVX2 ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2
export OPENBLAS_CORETYPE=Haswell
.venv/bin/python -m recipes.speed.bench --cases 'deep epoch' 'deep step' 'deep step, nn.LSTM' \
    'deep step, ivon-opt' 'deep step, two threads' peak 'paper epoch' 'paper step' "$@"
