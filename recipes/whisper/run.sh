#!/bin/sh
# Maximum likelihood and adaptive weight noise on the Whisper encoder, on minilibri.
# Usage: recipes/whisper/run.sh [key=value...], such as data.root=DIR, seed=0,1,2 or row=later/ivon
set -eu
runs=results/runs/minilibri-whisper

status=0
vinn train -m protocol=modern features=whisper data=minilibri \
    row=maximum_likelihood,adaptive_weight_noise hydra/launcher=joblib runs_dir=$runs "$@" || status=$?
vinn report $runs --against maximum_likelihood --no-paper # a failed row does not hide the other
exit $status
