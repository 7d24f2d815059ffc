# A large request costs one commit to the database, not one for each container.
#
# 2,500 containers are submitted to a pool that may not grow, and are then cancelled. With --json, the report
# shows three commits: one when the dispatcher starts, one for the submission and one for the cancellation.
settings:
  pool: {max_nodes: 0}
  instance_types: [{name: m6i.xlarge, cpus: 4, memory: 16GiB, price: 0.192}]
workload:
  - {name: removed, count: 2500, runtime: 1h, cancel_at: 1m}
