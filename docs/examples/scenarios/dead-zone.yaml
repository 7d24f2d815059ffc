# Idle nodes are reused, even for work of a different size.
#
# A cancelled run leaves 75 nodes idle. A minute later, 100 smaller containers arrive, and berth may make only
# one cloud call a second. All of them start on the idle nodes, and nothing is launched.
settings:
  cloud: {max_ops_per_second: 1}
  pool: {max_nodes: 100, memory_overhead: 0.075}
  instance_types:
    - {name: m6i.large,  cpus: 2, memory: 8GiB,  price: 0.096}
    - {name: m6i.xlarge, cpus: 4, memory: 16GiB, price: 0.192}
pool:
  - {type: m6i.xlarge, count: 75}
workload:
  - {name: cancelled, count: 75, resources: {cpus: 4}, runtime: 1h, cancel_at: 1m}
  - {name: smaller, at: 2m, count: 100, resources: {cpus: 2, memory: 3GiB}, runtime: 20m}
