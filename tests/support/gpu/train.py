"""``examples/gpu/train.py`` for the stand-in: a start-up, and then a hundred steps a second."""

import argparse
import time

from fake_cuda import Context

MEGABYTES = {"mlp": 880, "resnet18": 1130, "transformer-10m": 1780, "transformer-160m": 11800}

parser = argparse.ArgumentParser()
parser.add_argument("--model")
parser.add_argument("--steps", type=int)
parser.add_argument("--seed")
args = parser.parse_args()

time.sleep(2)
began = time.monotonic()
gpu = Context(MEGABYTES.get(args.model, 2000), args.model)
for tenth in range(1, 11):
    gpu.work(args.steps / 1000)
    print(f"step={args.steps * tenth // 10} loss=0 seconds={time.monotonic() - began:.2f}")
