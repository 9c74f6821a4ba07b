#!/bin/sh
# Validation error in each precision, over three seeds of a fifth of modern's schedule,
# on the benchmark's deep network.
# Usage: recipes/speed/precision.sh [data.root=DIR]
set -eu
runs=results/runs/precision

vinn train -m protocol=modern data=minilibri trainer.schedule_epochs=12 decoding.lm_beside=false \
    model.layers=3 model.size=128 trainer.precision=float32,bfloat16 seed=10,11,12 \
    hydra/launcher=joblib runs_dir=$runs "$@"
python -m recipes.speed.precision $runs >results/speed/precision.csv
