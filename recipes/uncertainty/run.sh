#!/bin/sh
# The uncertainty table: train, score and publish three seeds of each method. It resumes.
# Usage: recipes/uncertainty/run.sh SPEECHOCEAN_MANIFEST TUSOM_DIR [data.root=DIR]
# TUSOM_DIR is Tusom2021's data folder, and DIR holds both train-clean-5 and test-clean.
set -eu
speechocean=${1:?give a manifest of speechocean762} tusom=${2:?give the data folder of Tusom2021}
shift 2

# The run behind english-small is kept with its weights, and is not trained again.
record=$(echo results/minilibri-modern/*-adaptive_weight_noise-seed0-*)
run=results/runs/uncertainty-fbank/${record##*/}
[ -e "$run" ] || { mkdir -p "$run" && cp "$record"/*.* "$run"; }

for features in whisper fbank; do
    runs=results/runs/uncertainty-$features
    for rows in maximum_likelihood,adaptive_weight_noise,later/dropout,later/ivon \
        later/temperature,later/laplace,later/swag; do
        vinn train -m protocol=modern features=$features data=minilibri row=$rows seed=0,1,2 \
            hydra/launcher=joblib runs_dir=$runs "$@"
    done
    python -m recipes.uncertainty.tune $features "$@" # it prints the defaults that were used above
    python -m recipes.uncertainty.score $runs "$speechocean" "$tusom" "$@"
    python -m recipes.uncertainty.costs $features "$@"
    python -m recipes.publish uncertainty-$features
done
