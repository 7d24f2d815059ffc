# Settings for a pool on EC2. Replace the ids with your own, then run: berth cloud check --config docs/examples/ec2.yaml
listen: 0.0.0.0:9280
cloud:
  driver: ec2
  ec2:
    region: us-east-1
    subnets: [subnet-0a, subnet-0b]
    security_groups: [sg-0abc]
pool:
  max_nodes: 20
  max_cost_per_hour: 10
instance_types:
  - name: m6i.large
  - name: m6i.2xlarge
  - name: c6i.4xlarge
