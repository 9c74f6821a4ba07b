#!/bin/sh
# Likelihood and calibration: of a plain network, and of a posterior with and without weight draws.
# Usage: recipes/uncertainty/run.sh AN4_DIR
set -eu
an4=${1:?give the folder of AN4}
runs=results/runs/uncertainty
output=results/uncertainty

mkdir -p $output
set -- -m row=maximum_likelihood,adaptive_weight_noise runs_dir=$runs
vinn train "$@" data=prompts
vinn train "$@" data=an4 "data.root=$an4"
for name in prompts an4; do
    vinn evaluate $runs/$name-*-maximum_likelihood-* --format json >$output/$name-plain.json
    vinn evaluate $runs/$name-*-adaptive_weight_noise-* --format json >$output/$name-mean.json
    vinn evaluate $runs/$name-*-adaptive_weight_noise-* --format json --samples 16 \
        >$output/$name-draws.json
done
