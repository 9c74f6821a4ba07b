#!/bin/sh
# Every row and later method under protocol=modern. It resumes, and skips what has finished.
# Usage: recipes/modern/table.sh AN4_DIR [data.root=LIBRISPEECH_DIR]
set -eu
an4=${1:?give the folder of AN4}
shift

# Usage: train CORPUS ROWS SEEDS [key=value...]
train() {
    corpus=$1 rows=$2 seeds=$3
    shift 3
    vinn train -m protocol=modern data=$corpus row=$rows seed=$seeds hydra/launcher=joblib \
        runs_dir=results/runs/$corpus-modern "$@"
}

everywhere=maximum_likelihood,adaptive_weight_noise,later/dropout
train prompts $everywhere 0,1,2
train an4 $everywhere 0,1,2 "data.root=$an4"
train minilibri $everywhere,l2,weight_noise,later/ivon 0,1,2 "$@"
train minilibri later/spike_slab,adaptive_prior_weight_noise 0 "$@"
train minilibri l1,adaptive_l1,adaptive_mean_l1,adaptive_l2,adaptive_mean_l2 0 "$@"

python -m recipes.publish prompts-modern
python -m recipes.publish an4-modern
python -m recipes.publish minilibri-modern "$@"
