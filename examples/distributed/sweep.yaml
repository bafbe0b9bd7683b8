# yaml-language-server: $schema=../../schemas/manifest.schema.json
version: 1
name: distributed
command: torchrun --nproc-per-node {resources.gpus} train.py {number}
parameters:
  number: [1, 2, 3, 4, 5, 6]
resources: {gpus: 2, cpus: 2, time: 1m}
nodes:
  four-gpus:
    gpus: 4
    cpus: 16
    startup: 1m
    slurm: {}
