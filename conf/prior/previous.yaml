name: previous # the posterior of the run that trainer.init_from names
