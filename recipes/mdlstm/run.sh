#!/bin/sh
# The paper's network and protocol on AN4, cut off at 80 epochs. Usage: recipes/mdlstm/run.sh AN4_DIR
set -eu
an4=${1:?give the folder of AN4}

vinn train protocol=paper row=maximum_likelihood data=an4 "data.root=$an4" trainer.max_epochs=80 \
    runs_dir=results/runs/mdlstm
recipes/publish.sh mdlstm
