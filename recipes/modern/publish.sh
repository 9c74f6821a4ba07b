#!/bin/sh
# Add a corpus's finished runs to results/CORPUS-modern, and report all that it holds.
# Usage: recipes/modern/publish.sh CORPUS [data.root=DIR]
set -eu
name=${1:?give the corpus, such as minilibri}-modern
output=results/$name
shift

recipes/keep.sh "$name" --against maximum_likelihood --no-paper

# One run keeps its weights.
[ "$name" = minilibri-modern ] || exit 0
for run in results/runs/minilibri-modern/*-adaptive_weight_noise-seed0-*; do
    grep -qs '"status": "finished"' "$run/result.json" || continue
    cp "$run/model.safetensors" "$output/$(basename "$run")"
    vinn export "$output/$(basename "$run")" "$@" --output "$output/recogniser.vinn" --force
    cp "$output/recogniser.vinn" vinn_cli/assets/models/english-small.vinn
    vinn prune "$run" "$@" --format markdown >"$output/pruning.md"
done
