# Waiting work starts within milliseconds of the event that releases it.
#
# 198 "render" containers wait for "scene". 198 "composite" containers each wait for one of those,
# and 31 more containers are on hold.
settings:
  pool: {idle_timeout: 30m}
  instance_types: [{name: m6i.4xlarge, cpus: 16, memory: 64GiB, price: 0.768}]
pool:
  - {type: m6i.4xlarge, count: 15}
workload:
  - {name: scene, runtime: 2m}
  - {name: render, count: 198, runtime: 5m, after: [scene]}
  - {name: composite, count: 198, runtime: 1m, after_each: render}
  - {name: by-hand, count: 31, runtime: 1m, release_at: 10m}
