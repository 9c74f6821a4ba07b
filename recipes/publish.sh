#!/bin/sh
# Make the report, its figures and a table of runs in results/NAME.
# Usage: recipes/publish.sh NAME [RUNS_DIR]
set -eu
name=${1:?give the name of a folder in results/runs}
runs=${2:-results/runs/$name}
output=results/$name

mkdir -p "$output"
python -m recipes.runs_table "$runs" >"$output/runs.csv"
vinn report "$runs" --format markdown --plots "$output" --force >"$output/table.md"
