#!/bin/sh
# The paper's ten rows under its protocol. Usage: recipes/timit/run.sh TIMIT_DIR [key=value...]
set -eu
root=${1:?give the folder of TIMIT}
shift

exec recipes/paper/run.sh timit data=timit "data.root=$root" "$@"
