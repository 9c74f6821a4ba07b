#!/bin/sh
# The rows that adapt their prior's width, under the paper's unweighted objective.
# Usage: recipes/complexity_weight/run.sh AN4_DIR
set -eu
an4=${1:?give the folder of AN4}

# These figures are of features that are not normalised by utterance.
values="trainer.complexity_weight=1 features.normalise=corpus"
export ROWS=adaptive_l1,adaptive_l2,adaptive_prior_weight_noise,adaptive_weight_noise
recipes/table/run.sh complexity_weight $values data=prompts
recipes/table/run.sh complexity_weight $values data=an4 "data.root=$an4"
