#!/bin/sh
# The search behind protocol=quick's defaults. Usage: recipes/tuning/run.sh AN4_DIR
set -eu
an4=${1:?give the folder of AN4}
runs=results/runs/tuning

# The baseline and our method get the same settings, on seeds that the results do not use.
try() {
    set -- -m hydra/launcher=joblib runs_dir=$runs features.normalise=corpus \
        row=adaptive_weight_noise,maximum_likelihood "$@"
    vinn train "$@" data=an4 "data.root=$an4" seed=10
    vinn train "$@" data=prompts seed=10,11
}

try features=mfcc,fbank optimizer.lr=0.003,0.01 trainer.batch_size=4,8 \
    trainer.schedule_epochs=60 trainer.patience=30
try features=fbank optimizer.lr=0.003 trainer.batch_size=4,8 \
    trainer.schedule_epochs=100 trainer.patience=50
try features=fbank optimizer.lr=0.003 trainer.batch_size=4 \
    trainer.schedule_epochs=30 trainer.patience=15
vinn train -m hydra/launcher=joblib runs_dir=$runs posterior=spike_slab prior=spike_slab \
    features.normalise=corpus posterior.sigma_lr_share=1,0.3,0.1,0.03 seed=10,11
mkdir -p results/tuning
python -m recipes.tuning.summarise $runs results/tuning
