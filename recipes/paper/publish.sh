#!/bin/sh
# Add the rows of `make paper` that have finished to results/minilibri-paper, and report all it holds.
# Usage: recipes/paper/publish.sh [data.root=DIR]
set -eu
runs=results/runs/minilibri-paper
output=results/minilibri-paper

for result in $(grep -ls '"status": "finished"' $runs/*/result.json); do
    run=$(dirname "$result")
    copy=$output/$(basename "$run")
    mkdir -p "$copy"
    cp "$result" "$run/history.csv" "$run/test.tsv" "$copy"
    # With no root, the corpus is downloaded on whichever machine opens the run.
    sed -e 's|^  root: .*|  root: null|' -e "s|^runs_dir: .*|runs_dir: $runs|" \
        "$run/config.yaml" >"$copy/config.yaml"
    case $run in
    *-maximum_likelihood-*)
        cp "$run/model.safetensors" "$copy"
        ;;
    *-adaptive_weight_noise-*)
        cp "$run/model.safetensors" "$copy"
        vinn prune "$run" "$@" --format markdown --plots $output >$output/pruning.md
        python -m recipes.paper.gradients "$run" "$@" >$output/gradients.csv
        ;;
    esac
done

recipes/publish.sh minilibri-paper $output
vinn report $output --format json >$output/table.json
python -m recipes.paper.gaps $output/*-adaptive_weight_noise-* $output/*-seed* >$output/gaps.csv
