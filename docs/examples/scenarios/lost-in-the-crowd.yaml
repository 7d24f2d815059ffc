# One owner has 17,500 jobs for 900 two-CPU nodes. Another's one job comes
# after 15 minutes, and takes the next slot that falls free, at 21.
settings:
  pool: {max_nodes: 900}
  instance_types: [{name: m6i.large, cpus: 2, memory: 8GiB, price: 0.096}]
workload:
  - {name: crowd, owner: ann, count: 17500, runtime: 10m}
  - {name: newcomer, owner: bob, at: 15m, runtime: 1m}
