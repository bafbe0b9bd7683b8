# yaml-language-server: $schema=../../schemas/manifest.schema.json
version: 1
name: digits
command: python train.py {args}
parameters:
  lr: {loguniform: [1e-3, 0.3]}
  width: [8, 16, 32]
  epochs: 10
sampling: {method: sobol, count: 16}
resources: {gpu_memory: 1GB, gpu_optional: true, cpus: 1, memory: 2GB, time: 15s}
overrides:
  - when: {width: 32}
    resources: {time: 25s}
objective: {metric: accuracy, goal: maximize}
nodes:
  t4x4:
    gpus: 4
    gpu_memory: 16GB
    cpus: 16
    memory: 60GB
    price: 4.40
    startup: 1m
    max_time: 24h
    slurm: {}
