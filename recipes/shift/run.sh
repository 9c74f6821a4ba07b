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
        python -m recipes.publish "$name" --no-models
    done
}

# Usage: reuse NAME [DIR], where DIR is the whole run, if its record has no weights
reuse() {
    record=$(echo results/"$1"/*-adaptive_weight_noise-seed0-*)
    run=results/runs/${record#results/}
    [ -e "$run" ] && return
    mkdir -p "results/runs/$1"
    cp -R "${2:-$record}" "$run"
}

root=$*
# The runs behind english-small and english are kept with their weights, and not trained again.
reuse minilibri-modern
reuse minilibri-whisper vinn_cli/assets/models/english

table minilibri-modern maximum_likelihood,weight_noise,adaptive_weight_noise,later/dropout "$@"
left_out=later/layer_prior,later/temperature,later/laplace,later/swag
table minilibri-whisper "glob([*,later/*],exclude=[$left_out])" features=whisper "$@"
