"""Train a small convolutional network to read MNIST's digits."""

import common
import torch
import torch.nn.functional as F
from torch import Tensor, nn


def stage(inputs: int, outputs: int, kernel: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, kernel),
        nn.ReLU(),
        nn.BatchNorm2d(outputs),
        nn.MaxPool2d(2),
    )


def main() -> None:
    parser = common.options(__doc__, 70, 512, "a folder with MNIST's four idx files")
    parser.add_argument("--capture", action="store_true", help="replay both kinds of step")
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    images, labels = (t.to(args.device) for t in common.mnist(args.data, train=True))
    model = nn.Sequential(stage(1, 32, 5), stage(32, 64, 3), nn.Flatten(), nn.Linear(576, 10))
    model.to(args.device)
    optimizer = torch.optim.Adam(model.parameters())

    def learn(images: Tensor, labels: Tensor) -> Tensor:
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    def guess(images: Tensor) -> Tensor:
        scores: Tensor = model(images)
        return scores.argmax(1)

    if args.capture:
        capture = torch.get_device_module("keel").capture
        learn, guess = capture(learn), capture(guess)

    for step in range(1, args.steps + 1):
        picks = torch.randint(len(images), (args.batch,)).to(args.device)
        common.report(step, args.steps, learn(images[picks], labels[picks]))

    model.eval()
    images, labels = (t.to(args.device) for t in common.mnist(args.data, train=False))
    with torch.no_grad():
        guesses = torch.cat([guess(batch) for batch in images.split(args.batch)])
    print(f"test accuracy {(guesses == labels).float().mean().item():.2%}")


if __name__ == "__main__":
    main()
