#!/bin/sh
# Make results/minilibri-paper from the rows of `make paper` that have finished.
# Usage: recipes/paper/publish.sh [data.root=DIR]
set -eu
runs=results/runs/minilibri-paper
output=results/minilibri-paper

is_finished() {
    grep -qs '"status": "finished"' "$1/result.json"
}

recipes/publish.sh minilibri-paper
vinn report $runs --format json >$output/table.json

for run in $runs/*-maximum_likelihood-* $runs/*-adaptive_weight_noise-*; do
    is_finished "$run" || continue
    copy=$output/$(basename "$run")
    mkdir -p "$copy"
    cp "$run/result.json" "$run/history.csv" "$run/test.tsv" "$run/model.safetensors" "$copy"
    # With no root, the corpus is downloaded on whichever machine opens the run.
    sed -e 's|^  root: .*|  root: null|' -e "s|^runs_dir: .*|runs_dir: $runs|" \
        "$run/config.yaml" >"$copy/config.yaml"
done

for run in $runs/*-adaptive_weight_noise-*; do
    is_finished "$run" || continue
    vinn prune "$run" "$@" --format markdown --plots $output >$output/pruning.md
    python -m recipes.paper.gradients "$run" "$@" >$output/gradients.csv
done
