program: train.py
method: bayes
run_cap: 40
metric: {name: accuracy, goal: maximize}
parameters:
  lr: {distribution: log_uniform_values, min: 1e-4, max: 0.3}
  width: {values: [8, 16, 32]}
early_terminate: {type: hyperband, min_iter: 3}
