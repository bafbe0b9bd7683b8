backend: slurm
