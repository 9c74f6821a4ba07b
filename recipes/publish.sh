#!/bin/sh
# Copy the result files of results/runs/NAME to results/NAME, and make their table and figures.
set -eu
name=${1:?give the name of a folder in results/runs}
output=results/$name

rm -rf "$output/runs"
for run in "results/runs/$name"/*/; do
    copy=$output/runs/$(basename "$run")
    mkdir -p "$copy"
    cp "$run/result.json" "$run/history.csv" "$run/test.tsv" "$copy"
done
vinn report "$output/runs" --format markdown --plots "$output" >"$output/table.md"
