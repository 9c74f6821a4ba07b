#!/bin/sh
# The paper's ten rows under its protocol. Usage: recipes/paper/run.sh NAME data=CORPUS [key=value...]
set -eu
runs=results/runs/${1:?give a name for the runs}
shift

set -- protocol=paper "$@"
vinn prepare "$@"
status=0
vinn train -m 'row=glob(*)' hydra/launcher=joblib "runs_dir=$runs" "$@" || status=$?
vinn report "$runs" # a failed row does not hide the others
exit $status
