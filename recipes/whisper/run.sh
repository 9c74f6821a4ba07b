#!/bin/sh
# Train on the Whisper encoder's features of minilibri, and report.
# Usage: recipes/whisper/run.sh [key=value...], such as row=l2,later/ivon seed=0,1,2 data.root=DIR
set -eu
runs=results/runs/minilibri-whisper

status=0
vinn train -m protocol=modern features=whisper data=minilibri \
    hydra/launcher=joblib runs_dir=$runs "$@" || status=$?
vinn report $runs --against maximum_likelihood --no-paper # a failed row does not hide the others
exit $status
