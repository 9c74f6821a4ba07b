#!/bin/sh
# Train under protocol=modern on minilibri, and report.
# Usage: recipes/modern/run.sh [key=value...], such as row=l2,later/ivon seed=0,1,2 data.root=DIR
set -eu
runs=results/runs/minilibri-modern

status=0
vinn train -m protocol=modern data=minilibri hydra/launcher=joblib runs_dir=$runs "$@" || status=$?
vinn report $runs --against maximum_likelihood --no-paper # a failed row does not hide the others
exit $status
