#!/bin/sh
# The validation error of `english` with the encoder's products in 16-bit integers, and in float32.
# Usage: recipes/speed/rounding.sh [data.root=DIR] >results/speed/rounding.csv
set -eu
echo kernels,error,nll
for kernels in compiled plain; do
    cache=$(mktemp -d) # features are cached whichever made them
    VINN_CACHE_DIR=$cache vinn evaluate english --split valid trainer.kernels=$kernels "$@" --format json |
        python -c "import json, sys; s = json.load(sys.stdin); print(f'$kernels,{s[\"error\"]:.3f},{s[\"nll\"]:.5f}')"
    rm -r "$cache"
done
