"""Train a detector of bright squares, and export it with its non-maximum suppression. Needs torchvision."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import nms

SIDE, CELL = 48, 4


def scenes(count: int) -> tuple[Tensor, Tensor]:
    """Grey images with one square in each half, and those squares as x1, y1, x2, y2."""
    sizes = torch.randint(8, 15, (count, 2, 1))
    corners = (torch.rand(count, 2, 2) * (torch.tensor([SIDE // 2, SIDE]) - sizes)).long()
    corners[:, 1, 0] += SIDE // 2
    boxes = torch.cat([corners, corners + sizes], 2)
    images = torch.rand(count, 1, SIDE, SIDE) * 0.4
    for image, squares in zip(images, boxes.tolist(), strict=True):
        for left, top, right, bottom in squares:
            image[0, top:bottom, left:right] += 0.5
    return images, boxes.float()


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = [nn.Conv2d(1, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 12, 3, 2, 1), nn.ReLU()]
        self.network = nn.Sequential(*layers, nn.Conv2d(12, 16, 5, padding=2), nn.ReLU(), nn.Conv2d(16, 5, 1))
        middles = torch.arange(0, SIDE, CELL) + CELL / 2
        self.centres = nn.Buffer(torch.cartesian_prod(middles, middles).flip(1).repeat(1, 2))

    def cells(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's box, and the logit of its score."""
        rows = self.network(images).flatten(2).transpose(1, 2)
        return self.centres + 8 * rows[..., :4], rows[..., 4]

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        [boxes], [logits] = self.cells(image)
        scores = logits.sigmoid()
        likely = scores > 0.5
        boxes, scores = boxes[likely], scores[likely]
        kept = nms(boxes, scores, 0.3)
        return {"boxes": boxes[kept], "scores": scores[kept]}


def main() -> None:
    torch.manual_seed(0)
    model = Detector()
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(300):
        images, squares = scenes(16)
        boxes, logits = model.cells(images)
        distances = (model.centres[:, None, :2] - (squares[..., :2] + squares[..., 2:])[:, None] / 2).norm(
            dim=3
        )
        distance, nearest = distances.min(2)
        wanted, is_near = squares.gather(1, nearest[..., None].expand(-1, -1, 4)), distance < CELL
        loss = F.binary_cross_entropy_with_logits(logits, is_near.float())
        optimizer.zero_grad()
        (loss + 0.05 * F.l1_loss(boxes[is_near], wanted[is_near])).backward()
        optimizer.step()
    images, squares = scenes(33)
    torch.export.save(torch.export.export(model.eval(), (images[:1].clone(),)), "detector.pt2")
    np.save("calibration.npy", (images[1:] * 255).byte().numpy())
    np.save("frame.npy", (images[:1] * 255).byte().numpy())
    print("frame.npy has squares at", squares[0].tolist())


if __name__ == "__main__":
    main()
