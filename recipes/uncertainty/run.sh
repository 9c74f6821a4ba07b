#!/bin/sh
# How well agreement between weight draws ranks test utterances by error, for the first seed of
# adaptive weight noise on each corpus that recipes/table has trained.
set -eu
mkdir -p results/uncertainty
for name in prompts an4 speechocean762; do
    for run in "results/runs/$name"/*-adaptive_weight_noise-seed0-*; do
        [ -d "$run" ] || continue
        vinn evaluate "$run" --samples 16 --format json --output "results/uncertainty/$name.tsv" \
            >"results/uncertainty/$name.json"
    done
done
