name: spike_slab
groups: rows
init_sigma: null # for each group, small enough that its gate starts open
