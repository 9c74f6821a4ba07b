#!/bin/sh
# Add the runs of `make paper` that have finished to results/minilibri-paper, and report all it holds.
# Usage: recipes/paper/publish.sh [data.root=DIR]
set -eu
output=results/minilibri-paper

for run in results/runs/minilibri-paper/*-maximum_likelihood-seed0-* \
    results/runs/minilibri-paper/*-adaptive_weight_noise-seed0-*; do
    grep -qs '"status": "finished"' "$run/result.json" || continue
    mkdir -p "$output/$(basename "$run")"
    cp "$run/model.safetensors" "$output/$(basename "$run")"
    case $run in *-adaptive_weight_noise-*)
        vinn prune "$run" "$@" --format markdown --plots $output --force >$output/pruning.md
        python -m recipes.paper.gradients "$run" "$@" >$output/gradients.csv
        ;;
    esac
done

recipes/keep.sh minilibri-paper
vinn report $output --against adaptive_weight_noise --no-paper --format markdown >$output/gaps.md
