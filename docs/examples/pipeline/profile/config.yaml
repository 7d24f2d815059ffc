tes: http://127.0.0.1:9280
jobs: 100
container-image: snakemake/snakemake:v7.21.0
