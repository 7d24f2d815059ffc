# A request for twenty containers. It names no image, so each one runs as a plain process.
name: count
command: [sh, -c, 'echo "this is number $BERTH_INDEX"; sleep 1']
count: 20
resources: {cpus: 0.5, memory: 64MiB}
timeout: 5m
labels: {example: work}
