#!/bin/sh
# The ten rows and spike and slab, three seeds each. Usage: recipes/table/run.sh NAME [key=value...]
# ROWS=a,b trains those rows alone.
set -eu
name=${1:?give a name for the results}
shift

sweep() {
    vinn train -m hydra/launcher=joblib "runs_dir=results/runs/$name" seed=0,1,2 "$@"
}

sweep "row=${ROWS:-glob(*)}" "$@"
[ -n "${ROWS:-}" ] || sweep posterior=spike_slab prior=spike_slab "$@"
python -m recipes.publish "$name"
