#!/bin/sh
# Copy the records of the finished runs in results/runs/NAME to results/NAME, and report all it holds.
# Usage: recipes/keep.sh NAME [flags of vinn report]
set -eu
name=${1:?give the name of a folder in results/runs}
shift
runs=results/runs/$name
output=results/$name

for result in $(grep -ls '"status": "finished"' "$runs"/*/result.json); do
    run=$(dirname "$result")
    copy=$output/$(basename "$run")
    mkdir -p "$copy"
    cp "$result" "$run/history.csv" "$run/test.tsv" "$copy"
    rm -rf "$copy/scorings"
    for scoring in "$run"/scorings/*.json; do
        [ -f "$scoring" ] || continue
        mkdir -p "$copy/scorings"
        cp "$scoring" "$copy/scorings"
    done
    # With no root, minilibri is downloaded on whichever machine opens the run.
    sed -e '/^  name: minilibri/,/root:/s|^  root: .*|  root: null|' -e 's|^  root: /.*|  root: DIR|' \
        -e "s|^runs_dir: .*|runs_dir: $runs|" "$run/config.yaml" >"$copy/config.yaml"
done

python -m recipes.runs_table "$output" >"$output/runs.csv"
vinn report "$output" "$@" --format json >"$output/table.json"
vinn report "$output" "$@" --format markdown --plots "$output" --force >"$output/table.md"
