# One owner's long queue does not hold up another owner.
#
# ann submits 17,500 containers to a pool of 900 two-CPU nodes. After 15 minutes, bob submits one container.
# It takes the next slot that becomes free, 21 minutes into the run.
settings:
  pool: {max_nodes: 900}
  instance_types: [{name: m6i.large, cpus: 2, memory: 8GiB, price: 0.096}]
workload:
  - {name: crowd, owner: ann, count: 17500, runtime: 10m}
  - {name: newcomer, owner: bob, at: 15m, runtime: 1m}
