#!/bin/sh
# Prune adaptive weight noise on AN4: three seeds as they are, and the first with retraining.
# Usage: recipes/pruning/run.sh AN4_DIR
set -eu
an4=${1:?give the folder of AN4}
output=results/pruning

vinn train -m row=adaptive_weight_noise seed=0,1,2 data=an4 "data.root=$an4" runs_dir=results/runs/an4
mkdir -p $output
for seed in 0 1 2; do
    vinn prune results/runs/an4/*-adaptive_weight_noise-seed$seed-* --format markdown \
        --thresholds 0,0.25,0.5,0.6,0.7,0.83,0.9,1,1.1,1.25,1.5,2 >$output/seed$seed.md
done
vinn prune results/runs/an4/*-adaptive_weight_noise-seed0-* --format markdown \
    --thresholds 0,1,1.5,2,2.5,3 --retrain >$output/seed0-retrained.md
