# Settings for a pool of local nodes. The sizes and prices are made up, since all the nodes share this machine.
pool:
  max_nodes: 4
  idle_timeout: 30s
instance_types:
  - {name: small, cpus: 2, memory: 4GiB, price: 0.10}
  - {name: large, cpus: 8, memory: 16GiB, price: 0.38}
defaults: {cpus: 1, memory: 512MiB, timeout: 1h}
