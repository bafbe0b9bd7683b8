# yaml-language-server: $schema=schemas/manifest.schema.json
version: 1
name: iris-svm
code: examples/iris
command: python train.py --kernel {kernel} --C {penalty}
parameters:
  kernel: [linear, rbf, poly, sigmoid]
  penalty: [0.5, 1, 1.5]
resources: {cpus: 0.5, memory: 256MB, time: 10s}
objective: {metric: accuracy, goal: maximize}

# The local profile detects this machine. Change these to match your cluster.
nodes:
  cpu4:
    cpus: 4
    memory: 14GB
    startup: 30s
    max_time: 1h
    slurm: {}
    azureml:
      size: Standard_DS3_v2
      environment: azureml://registries/azureml/environments/sklearn-1.5/labels/latest
