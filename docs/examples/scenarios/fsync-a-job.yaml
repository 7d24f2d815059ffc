# 2,500 jobs are submitted to a pool that may not grow, and then removed.
# The submission is one commit, the removal another, and the dispatcher's start a third: see commits under --json.
settings:
  pool: {max_nodes: 0}
  instance_types: [{name: m6i.xlarge, cpus: 4, memory: 16GiB, price: 0.192}]
workload:
  - {name: removed, count: 2500, runtime: 1h, cancel_at: 1m}
