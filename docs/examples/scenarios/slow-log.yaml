# A slow event log delays nobody's work.
#
# Two owners submit 99 containers each, one by one, and one of them asks for an event log. The simulator never
# writes that log, so it is as slow as a log can be. Neither owner has to wait.
settings:
  instance_types: [{name: m6i.4xlarge, cpus: 16, memory: 64GiB, price: 0.768}]
pool:
  - {type: m6i.4xlarge, count: 13}
workload:
  - {name: logged, owner: ann, at: 1s, every: 100ms, count: 99, runtime: 5m, event_log: /nfs/ann/events.log}
  - {name: plain, owner: bob, at: 1s, every: 100ms, count: 99, runtime: 5m}
