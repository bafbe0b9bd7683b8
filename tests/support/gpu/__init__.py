"""A stand-in for NVIDIA's cards, at the edge: NVML, nvidia-smi, the MPS daemon and CUDA."""
