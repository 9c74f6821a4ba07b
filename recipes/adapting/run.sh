#!/bin/sh
# Train on ten minutes of speech: from scratch, by warm start, and on pretrained encoders.
# Usage: recipes/adapting/run.sh AN4_DIR [data.root=LIBRISPEECH_DIR]
# PARTS chooses among the five below; `wav2vec2` needs `pip install transformers`.
# Each run adds its line to results/adapting.csv, and a line that is there is not made again.
set -eu
an4=${1:?give the folder of AN4}
librispeech=${2:-data=minilibri}
runs=results/runs/adapting
output=results/adapting.csv
warm="protocol=modern trainer.init_from=$(echo results/minilibri-modern/*-adaptive_weight_noise-seed0-*)"

# Usage: error RUN [arguments of vinn evaluate]
error() {
    scores=$(vinn evaluate "$@" --format json)
    echo "$scores" | python -c 'import json, sys; print(round(json.load(sys.stdin)["error"], 2))'
}

# Usage: measure CORPUS START SEED [key=value...]
measure() {
    line=$1,$2,$3
    grep -q "^$line," $output && return
    manifest=$runs/$1-10min.tsv
    run_seed=$3
    shift 3
    printed=$(vinn train data=manifest "data.path=$manifest" "seed=$run_seed" runs_dir=$runs "$@")
    run=${printed##*: }
    valid=$(error "$run" --trust-code --split valid)
    test=$(error "$run" --trust-code)
    case $line in
    *,wav2vec2,* | *,whisper* | *-ipa,* | *-characters,*) old= ;; # no source; other labels
    *) old=$(error "$run" data=minilibri "$librispeech") ;;
    esac
    echo "$line,$valid,$test,$old" >>$output
}

starts() {
    cold=protocol=modern
    measure an4 "nothing on four layers" 0 $cold model.layers=4
    measure prompts "nothing on four layers" 0 $cold model.layers=4 data.sample_rate=8000
    for seed in 0 1 2; do
        measure an4 nothing $seed $cold
        measure prompts nothing $seed $cold data.sample_rate=8000
        for corpus in an4 prompts; do
            measure $corpus means $seed $warm
            measure $corpus previous $seed $warm prior=previous
        done
    done
}

# Each start has one setting that trades new errors for old ones.
forgetting() {
    for rate in 0.0003 0.0001 0.00003; do
        measure an4 "means at $rate" 0 $warm optimizer.lr=$rate
    done
    for weight in 0.05 0.01 0.001; do
        measure an4 "previous at $weight" 0 $warm prior=previous trainer.complexity_weight=$weight
    done
}

labels() {
    measure an4-ipa means 0 $warm
    measure an4-characters means 0 $warm data.units=characters
}

whisper() {
    for seed in 0 1 2; do
        measure an4 whisper $seed protocol=modern features=whisper
    done
}

wav2vec2() {
    for seed in 0 1 2; do
        for corpus in an4 prompts; do
            measure $corpus wav2vec2 $seed --config-dir recipes/adapting/lab features=wav2vec2
        done
    done
}

python -m recipes.adapting.corpora "$an4" $runs
[ -f $output ] || echo corpus,start,seed,valid_error,error,minilibri_error >$output
for part in ${PARTS:-starts forgetting labels whisper wav2vec2}; do
    $part
done
