#!/bin/sh
# Add the finished runs to results/minilibri-whisper. The first seed of adaptive weight noise is `english`.
# Usage: recipes/whisper/publish.sh, after `make whisper`
set -eu
english=vinn_cli/assets/models/english

recipes/keep.sh minilibri-whisper --against maximum_likelihood --no-paper
for run in results/runs/minilibri-whisper/*-adaptive_weight_noise-seed0-*; do
    grep -qs '"status": "finished"' "$run/result.json" || continue
    mkdir -p $english
    cp "results/minilibri-whisper/$(basename "$run")"/*.* "$run/model.safetensors" "$run/heard.tsv" $english
done
