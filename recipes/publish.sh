#!/bin/sh
# From results/runs/NAME, make the report, its figures and a table of runs in results/NAME.
set -eu
name=${1:?give the name of a folder in results/runs}
runs=results/runs/$name
output=results/$name

mkdir -p "$output"
python -m recipes.runs_table "$runs" >"$output/runs.csv"
vinn report "$runs" --format markdown --plots "$output" >"$output/table.md"
