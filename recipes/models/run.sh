#!/bin/sh
# Measure the packaged models.
# Usage: recipes/models/run.sh TIMIT_SAMPLE_DIR NOISE_DIR ROOMS_DIR [data.root=LIBRISPEECH_DIR]
set -eu
output=results/models
mkdir -p $output

for model in english english-small; do
    python -m recipes.models.measure $model "$@" >$output/$model.csv
done
