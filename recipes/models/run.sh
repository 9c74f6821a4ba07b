#!/bin/sh
# Measure the packaged models, and the default run at another level. Run recipes/table/run.sh prompts first.
# Usage: recipes/models/run.sh TIMIT_SAMPLE_DIR NOISE_DIR ROOMS_DIR [data.root=LIBRISPEECH_DIR]
set -eu
output=results/models
mkdir -p $output

for model in english english-small; do
    python -m recipes.models.measure $model "$@" >$output/$model.csv
done
python -m recipes.models.level results/runs/prompts/*-adaptive_weight_noise-seed* >$output/level.csv
