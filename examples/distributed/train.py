"""Each rank takes one GPU of its trial, and all add up their numbers."""

import os
import sys

import torch
import torch.distributed as dist

on_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
dist.init_process_group("nccl" if on_gpu else "gloo")
total = torch.tensor(int(sys.argv[1]), device=device)
dist.all_reduce(total)
if dist.get_rank() == 0:
    print("total:", int(total))
dist.destroy_process_group()
