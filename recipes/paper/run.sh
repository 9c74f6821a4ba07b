#!/bin/sh
# Train under the paper's protocol: its ten rows, unless `row=` names others.
# Usage: recipes/paper/run.sh NAME data=CORPUS [key=value...]
set -eu
runs=results/runs/${1:?give a name for the runs}
shift

# The features are computed first, on all cores. That takes no list of rows or seeds.
prepare() {
    for word; do
        shift
        case $word in row=* | seed=*) ;; *) set -- "$@" "$word" ;; esac
    done
    vinn prepare "$@"
}

set -- protocol=paper "$@"
prepare "$@"
status=0
vinn train -m 'row=glob(*)' hydra/launcher=joblib "runs_dir=$runs" "$@" || status=$?
vinn report "$runs" # a failed row does not hide the others
exit $status
