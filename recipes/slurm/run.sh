#!/bin/sh
# The ten rows and three seeds as one Slurm job array. Usage: recipes/slurm/run.sh [key=value...]
set -eu

vinn train -m 'row=glob(*)' seed=0,1,2 hydra/launcher=submitit_slurm hydra.launcher.mem_gb=3 "$@"
