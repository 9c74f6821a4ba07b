#!/bin/sh
# What bears on the margin of adaptive weight noise: prefix search's cut, and the limits on gradients.
# Both are judged on the three validation speakers, whom no row of `make paper` hears.
# Usage: recipes/paper/margin.sh [data.root=DIR]
set -eu
output=results/minilibri-paper/validation-speakers.csv
rows=maximum_likelihood,adaptive_weight_noise

# Usage: score RUNS_DIR CUT [data.root=DIR]
# Only the kaldi split sets those speakers apart, so `evaluate` warns that the corpus differs.
score() {
    runs=$1 cut=$2
    shift 2
    for row in $(echo $rows | tr , ' '); do
        figures=$(vinn evaluate "$runs"/*-"$row"-seed0-* data.split=kaldi \
            "decoding.blank_threshold=$cut" "$@" --split valid --format csv)
        [ -s $output ] || echo "$figures" | sed -n '1s/^/runs,row,cut,/p' >$output
        echo "$figures" | sed -n "2s/^/$(basename "$runs"),$row,$cut,/p" >>$output
    done
}

: >$output
for cut in 0.9 0.995 0.9999; do
    score results/minilibri-paper $cut "$@"
done

guards=results/runs/minilibri-guards
vinn train -m protocol=paper data=minilibri trainer.max_epochs=400 "$@" \
    row=$rows hydra/launcher=joblib runs_dir=$guards \
    trainer.max_fisher_gradient=30 trainer.max_weight_gradient=30
score $guards 0.995 "$@"
vinn report $guards --format markdown >results/minilibri-paper/guards.md
