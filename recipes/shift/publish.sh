#!/bin/sh
# Add the finished runs of results/runs/NAME and their scorings to results/NAME, and report them.
# Usage: recipes/shift/publish.sh NAME
set -eu
name=${1:?give minilibri-modern or minilibri-whisper}
output=results/$name
scorings=clean,test_clean,noise20,noise10,noise0,room,telephone

recipes/keep.sh "$name" --against maximum_likelihood --no-paper
report() {
    vinn report "$output" --against maximum_likelihood --format markdown "$@"
    echo
}
for metric in error nll ece; do
    report --scored $scorings --metric $metric
done >"$output/shift.md"
python -m recipes.shift.draws "$output" >"$output/draws.csv"
report --scored $scorings --plots "$output" --force >/dev/null
