# The settings for the figures in docs/simulation.md. They are EC2's defaults, with a high limit on nodes.
# The prices are on-demand prices in us-east-1.
cloud:
  driver: ec2
  ec2: {image_id: ami-0abc}
pool:
  max_nodes: 2000
instance_types:
  - {name: m6i.large,    cpus: 2,  memory: 8GiB,   price: 0.096}
  - {name: m6i.xlarge,   cpus: 4,  memory: 16GiB,  price: 0.192}
  - {name: m6i.4xlarge,  cpus: 16, memory: 64GiB,  price: 0.768}
  - {name: m6i.16xlarge, cpus: 64, memory: 256GiB, price: 3.072}
