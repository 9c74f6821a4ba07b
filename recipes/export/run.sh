#!/bin/sh
# Measure the size and the test error of exported models.
# Run `make modern ARGS=row=maximum_likelihood` first.
# Usage: recipes/export/run.sh [data.root=DIR]
set -eu
output=results/export
paper=$(echo results/minilibri-paper/*-adaptive_weight_noise-seed0-*)
modern=$(echo results/minilibri-modern/*-adaptive_weight_noise-seed0-*)
mkdir -p $output results/runs

for name in paper modern; do
    [ $name = paper ] && run=$paper || run=$modern
    file=results/runs/$name.vinn
    vinn export "$run" "$@" --output $file --force --format csv >$output/$name.csv
    vinn evaluate $file "$@" --format csv >$output/$name-test.csv
done

python -m recipes.export.sizes $output "$paper" results/minilibri-paper/*-maximum_likelihood-seed0-* \
    "$modern" results/runs/minilibri-modern/*-maximum_likelihood-seed0-* "$@"
