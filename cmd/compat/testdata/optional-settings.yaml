# The released settings that `berth config show` leaves out unless they are set.
# This file is only checked. No dispatcher runs with it.
listen: 0.0.0.0:9280
hosts: [berth.example]
tls: {cert_file: /etc/berth/tls.crt, key_file: /etc/berth/tls.key, disabled: false}
stall_webhook: https://alerts.example/berth
registries:
  first.example: {username: ann, password: not-a-secret}
  second.example: {username: bob, password_file: /etc/berth/password}
storage:
  allow: [/data, "s3://bucket/{owner}/"]
  shared: [/data]
dependencies:
  gates: {always: ["true"]}
cloud:
  driver: ec2
  ec2:
    region: us-east-1
    image_id: ami-0abc
    subnets: [subnet-0a]
    security_groups: [sg-0abc]
    instance_profile: berth-node
    tags: {team: genomics}
    volume: {size: 200GiB, type: gp3, iops: 4000, throughput: 250, kms_key: alias/berth, price_per_gib_month: 0.08}
    metadata_hop_limit: 2
    setup_script: "true"
    agents:
      amd64: {file: /opt/berth/berth-amd64}
      arm64:
        url: https://downloads.example/berth-arm64
        sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
instance_types:
  - name: g5.xlarge
    arch: amd64
    cpus: 4
    memory: 16GiB
    gpus: 1
    price: 1.006
    spot_price: 0.4
    image_id: ami-0def
defaults: {disk: 1GiB, timeout: 1h}
owners:
  ann: {weight: 2, max_cpus: 64, defaults: {spot: true}}
