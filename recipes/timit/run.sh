#!/bin/sh
# The paper's ten rows under its protocol. Usage: recipes/timit/run.sh TIMIT_DIR [key=value...]
set -eu
root=${1:?give the folder of TIMIT}
shift
runs=results/runs/timit

set -- protocol=paper data=timit "data.root=$root" "$@"
vinn prepare "$@"
status=0
vinn train -m 'row=glob(*)' hydra/launcher=joblib "runs_dir=$runs" "$@" || status=$?
vinn report "$runs" # a failed row does not hide the others
exit $status
