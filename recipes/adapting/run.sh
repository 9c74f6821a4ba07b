#!/bin/sh
# Ten minutes of speech: from nothing, from the modern model's means, and from its posterior.
# Usage: recipes/adapting/run.sh AN4_DIR [data.root=LIBRISPEECH_DIR]
# CORPORA and SEEDS choose a part of the table; each run adds its line to results/adapting.csv.
set -eu
an4=${1:?give the folder of AN4}
shift
runs=results/runs/adapting
output=results/adapting.csv
source=$(echo results/minilibri-modern/*-adaptive_weight_noise-seed0-*)

python -m recipes.adapting.corpora "$an4" $runs
[ -f $output ] || echo corpus,start,seed,valid_error,error,minilibri_error >$output

# Usage: error RUN [arguments of vinn evaluate]
error() {
    vinn evaluate "$@" --format json | python -c 'import json, sys; print(round(json.load(sys.stdin)["error"], 2))'
}

for corpus in ${CORPORA:-an4 prompts}; do
    for seed in ${SEEDS:-0 1 2}; do
        for start in means nothing previous; do
            grep -q "^$corpus,$start,$seed," $output && continue
            case $start in
            nothing) [ "$corpus" = prompts ] && words=data.sample_rate=8000 || words= ;;
            means) words="trainer.init_from=$source" ;;
            previous) words="trainer.init_from=$source prior=previous" ;;
            esac
            printed=$(vinn train protocol=modern data=manifest "data.path=$runs/$corpus-10min.tsv" \
                "seed=$seed" runs_dir=$runs $words)
            run=${printed##*: }
            forgot=$(error "$run" data=minilibri "$@")
            echo "$corpus,$start,$seed,$(error "$run" --split valid),$(error "$run"),$forgot" >>$output
        done
    done
done
