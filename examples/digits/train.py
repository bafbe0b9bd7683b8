"""Train a small convolutional network on scikit-learn's digits, on a GPU where there is one."""

import argparse
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.05)
parser.add_argument("--width", type=int, default=16)
parser.add_argument("--batch-size", type=int, default=64)
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

torch.manual_seed(args.seed)
device = "cuda" if torch.cuda.is_available() else "cpu"
print(f"training on {device}")

digits = load_digits()
images = (digits.images[:, None] / 16).astype("float32")
parts = train_test_split(images, digits.target, stratify=digits.target, random_state=0)
train_x, test_x, train_y, test_y = (torch.as_tensor(part, device=device) for part in parts)

model = nn.Sequential(
    nn.Conv2d(1, args.width, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(args.width, args.width, 3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.Linear(args.width * 16, 10),
).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=args.lr, momentum=0.9)

for epoch in range(1, args.epochs + 1):
    for batch in torch.randperm(len(train_x), device=device).split(args.batch_size):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(train_x[batch]), train_y[batch]).backward()
        optimizer.step()
    with torch.no_grad():
        scores = model(test_x)
    loss = nn.functional.cross_entropy(scores, test_y).item()
    accuracy = (scores.argmax(1) == test_y).float().mean().item()
    print(f"epoch={epoch} loss={loss:.4f} accuracy={accuracy:.4f}")

Path("outputs").mkdir(exist_ok=True)
torch.save(model.state_dict(), "outputs/model.pt")
