#!/bin/sh
# Maximum likelihood and adaptive weight noise under protocol=modern, on minilibri.
# Usage: recipes/modern/run.sh [key=value...], such as data.root=DIR, seed=0,1,2 or row=later/ivon
set -eu
runs=results/runs/minilibri-modern

status=0
vinn train -m protocol=modern data=minilibri row=maximum_likelihood,adaptive_weight_noise \
    hydra/launcher=joblib runs_dir=$runs "$@" || status=$?
vinn report $runs --against maximum_likelihood --no-paper # a failed row does not hide the other
exit $status
