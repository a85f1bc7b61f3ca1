"""Train a convolutional autoencoder on MNIST, and draw a digit beside its reconstruction."""

import common
import torch
import torch.nn.functional as F
from torch import Tensor, nn

SHADES = " .:-=+*#%@"


def draw(image: Tensor) -> str:
    """Every second row, as characters are about twice as tall as wide."""
    levels = (image[::2].clamp(0, 1) * (len(SHADES) - 1)).round().long().tolist()
    return "\n".join("".join(SHADES[level] for level in row) for row in levels)


def main() -> None:
    args = common.options(__doc__, 500, 256, "a folder with MNIST's four idx files").parse_args()
    torch.manual_seed(args.seed)
    images = common.mnist(args.data, train=True)[0].to(args.device)
    model = nn.Sequential(
        nn.Conv2d(1, 32, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(32, 64, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.ConvTranspose2d(32, 1, 4, stride=2, padding=1),
    ).to(args.device)
    optimizer = torch.optim.Adam(model.parameters())

    for step in range(1, args.steps + 1):
        batch = images[torch.randint(len(images), (args.batch,)).to(args.device)]
        loss = F.mse_loss(model(batch), batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        common.report(step, args.steps, loss)

    unseen = common.mnist(args.data, train=False)[0][: args.batch].to(args.device)
    with torch.no_grad():
        rebuilt = model(unseen)
    print(f"loss on {len(unseen)} test images {F.mse_loss(rebuilt, unseen).item():.4f}")
    print(draw(torch.cat([unseen[0, 0], rebuilt[0, 0]], dim=1)))


if __name__ == "__main__":
    main()
