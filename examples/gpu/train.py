"""Trains one of four models on random data, from one that barely uses a GPU to one that fills it.

The script knows nothing of sweeppack. It needs PyTorch, torchvision and a GPU.
"""

import argparse
import time

import torch
from torch import nn


def perceptron():
    layers = [nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)]
    return nn.Sequential(*layers), torch.randn(256, 784), torch.randint(10, [256])


def resnet():
    from torchvision.models import resnet18

    return resnet18(num_classes=10), torch.randn(128, 3, 32, 32), torch.randint(10, [128])


def transformer(depth, width, words, batch, length):
    blocks = [
        nn.TransformerEncoderLayer(
            width, width // 64, 4 * width, dropout=0, batch_first=True, norm_first=True
        )
        for _ in range(depth)
    ]
    network = nn.Sequential(
        nn.Embedding(words, width), *blocks, nn.Linear(width, words), nn.Flatten(0, 1)
    )
    return network, torch.randint(words, [batch, length]), torch.randint(words, [batch * length])


MODELS = {
    "mlp": perceptron,
    "resnet18": resnet,
    "transformer-10m": lambda: transformer(6, 384, words=128, batch=32, length=256),
    "transformer-160m": lambda: transformer(12, 768, words=50304, batch=16, length=512),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, default="resnet18")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    began = time.monotonic()
    torch.manual_seed(args.seed)
    network, inputs, targets = (part.cuda() for part in MODELS[args.model]())
    optimizer = torch.optim.AdamW(network.parameters(), lr=args.lr)
    for step in range(1, args.steps + 1):
        with torch.autocast("cuda", torch.bfloat16, enabled=args.model.startswith("transformer")):
            loss = nn.functional.cross_entropy(network(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        value = loss.item()
        if step == 1 or step % max(1, args.steps // 10) == 0:
            print(f"step={step} loss={value:.5f} seconds={time.monotonic() - began:.2f}")


if __name__ == "__main__":
    main()
