#!/bin/sh
# Add the runs of `make modern` that have finished to results/minilibri-modern, and report all it holds.
# Usage: recipes/modern/publish.sh [data.root=DIR]
set -eu
output=results/minilibri-modern

recipes/keep.sh minilibri-modern --against maximum_likelihood --no-paper
python -m recipes.modern.calibration minilibri-modern "$@"
for run in results/runs/minilibri-modern/*-adaptive_weight_noise-seed0-*; do
    grep -qs '"status": "finished"' "$run/result.json" || continue
    cp "$run/model.safetensors" "$output/$(basename "$run")"
    vinn export "$output/$(basename "$run")" "$@" --output $output/recogniser.vinn
done
