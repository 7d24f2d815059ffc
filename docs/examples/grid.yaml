# The settings on which make bench replays the LCG trace: a pool of large nodes, for thousands of one-CPU jobs at once.
cloud:
  driver: ec2
  ec2: {image_id: ami-0abc}
pool:
  max_nodes: 2000
instance_types:
  - {name: m6i.8xlarge,  cpus: 32, memory: 128GiB, price: 1.536}
  - {name: m6i.16xlarge, cpus: 64, memory: 256GiB, price: 3.072}
