defaults:
  - override hydra/launcher: sweeppack
  - _self_

lr: 0.1
width: 1

hydra:
  launcher:
    resources:
      cpus: 1
      memory: ${width}00MB
      time: 5s
