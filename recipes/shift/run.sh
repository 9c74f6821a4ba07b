#!/bin/sh
# The table under shift: train, score and publish three seeds of each method. It resumes.
# Usage: recipes/shift/run.sh [data.root=DIR], where DIR holds both train-clean-5 and test-clean
set -eu

# Usage: table NAME ROWS [key=value...]
table() {
    name=$1 rows=$2
    shift 2
    for seed in 0 1 2; do
        vinn train -m protocol=modern data=minilibri row="$rows" seed=$seed hydra/launcher=joblib \
            runs_dir="results/runs/$name" "$@"
        python -m recipes.shift.score "results/runs/$name" $root
        recipes/shift/publish.sh "$name"
    done
}

root=$*
# The run behind english-small is kept with its weights, and is not trained again.
mkdir -p results/runs/minilibri-modern
for run in results/minilibri-modern/*-adaptive_weight_noise-seed0-*; do
    [ -e "results/runs/${run#results/}" ] || cp -R "$run" results/runs/minilibri-modern
done

table minilibri-modern maximum_likelihood,weight_noise,adaptive_weight_noise,later/dropout "$@"
table minilibri-whisper 'glob([*,later/*],exclude=later/layer_prior)' features=whisper "$@"
