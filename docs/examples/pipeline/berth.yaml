storage:
  allow: [/srv/work]
defaults: {cpus: 1, memory: 256MiB, timeout: 1h}
instance_types: [{name: small, cpus: 1, memory: 1GiB, price: 0.05}]
pool: {max_nodes: 3}
