name: spike_slab
f: 0.2 # the spike's probability
l: 3 # one over the slab's standard deviation
