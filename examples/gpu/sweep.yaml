# yaml-language-server: $schema=../../schemas/manifest.schema.json
version: 1
name: resnet
command: python train.py --model resnet18 {args}
parameters:
  lr: [1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 1e-2, 2e-2]
repeat: {seed: [1, 2, 3, 4]}
resources: auto
objective: {metric: loss, goal: minimize}
