import numpy as np

from . import Sample, row, values


def resize(x, size, mode="linear", align_corners=False):
    for axis, to in enumerate(size, 1):
        count, at = x.shape[axis], np.arange(to)
        if mode == "nearest":
            x = np.take(x, at * count // to, axis)
            continue
        places = np.linspace(0, count - 1, to) if align_corners else (at + 0.5) * count / to - 0.5
        weights = np.stack([np.interp(places, np.arange(count), unit) for unit in np.eye(count)])
        x = np.moveaxis(np.tensordot(x, weights.astype(x.dtype), (axis, 0)), -1, axis)
    return x


def grid_sample(x, grid, mode="linear", padding="zeros", align_corners=False):
    sizes = np.array(x.shape[1:-1])
    places = (grid[..., ::-1] + 1) / 2 * (sizes - align_corners) - (0 if align_corners else 0.5)
    mirror = "reflect" if align_corners else "symmetric"
    outside = {"zeros": "constant", "border": "edge", "reflection": mirror}[padding]
    margin = 16
    padded = np.pad(x, [(0, 0), *[(margin, margin)] * len(sizes), (0, 0)], outside)
    result = np.zeros((*grid.shape[:-1], x.shape[-1]), x.dtype)
    for at in np.ndindex(grid.shape[:-1]):
        values = padded[at[0]]
        for place in places[at].round() if mode == "nearest" else places[at]:
            distances = np.abs(np.arange(len(values)) - margin - place)
            values = np.tensordot(np.maximum(1 - distances, 0), values, 1)
        result[at] = values
    return result


def nearest_taps(like, axis, size, mode):
    places = (np.arange(size) + 0.5) * like.shape[axis] / size - 0.5
    inside = (places >= 0) & (places <= like.shape[axis] - 1)
    return np.floor(places).clip(0).astype("int64")[:, None], np.ones((size, 1), like.dtype), inside


def suppress(boxes, scores, iou_threshold=0.5, score_threshold=0, max_per_class=None):
    corners = np.sort(boxes.reshape(*boxes.shape[:2], 2, 2), 2)
    selected = []
    for item, kind in np.ndindex(scores.shape[:2]):
        low, high = np.moveaxis(corners[item], 1, 0)
        shared = (np.minimum(high[:, None], high) - np.maximum(low[:, None], low)).clip(0).prod(-1)
        overlaps = shared / (np.add.outer(*[np.diag(shared)] * 2) - shared)
        kept = []
        for at in np.argsort(-scores[item, kind], kind="stable"):
            if scores[item, kind, at] > score_threshold and all(
                overlaps[at, kept] <= iou_threshold
            ):
                kept.append(at)
        selected += [(item, kind, at) for at in kept[:max_per_class]]
    return np.array(selected, "int64").reshape(-1, 3)


row(
    "resize",
    resize,
    Sample(values(2, 3, 4, 2), (5, 3)),
    Sample(values(1, 4, 2), (7,), align_corners=True),
    Sample(values(1, 3, 5, 1, dtype="uint8"), (9, 2), "nearest"),
    Sample(values(2, 9, 7, 19, dtype="float32"), (18, 14)),
    Sample(values(1, 3, 2), (2, 2)).refused("x must have rank 4"),
    Sample(values(1, 0, 2), (2,)).refused("an empty axis cannot grow"),
    slack=8,
)
row(
    "resize_taps",
    nearest_taps,
    Sample(values(2, 3, dtype="float32"), axis=1, size=7, mode="nearest"),
    Sample(values(2), axis=0, size=1 << 21).refused("at most 1048576 taps"),
)
row(
    "grid_sample",
    grid_sample,
    Sample(values(2, 3, 4, 2), values(2, 2, 3, 2, low=-1.3, high=1.3)),
    Sample(values(1, 3, 4, 1), values(1, 4, 3, 2), padding="border", align_corners=True),
    Sample(values(1, 2, 3, 2, 1), values(1, 2, 1, 2, 3), padding="reflection"),
    Sample(values(1, 5, 3), values(1, 9, 1), "nearest", "reflection", True),
    Sample(values(1, 3, 4, 1), values(1, 2, 2, 3)).refused("2 coordinates"),
    slack=64,
)
row(
    "non_max_suppression",
    suppress,
    Sample(values(2, 8, 4, dtype="float32"), values(2, 2, 8, dtype="float32")),
    Sample(values(1, 30, 4), values(1, 2, 30), 0.1, -1.0, 3).values_only(),
    Sample(values(1, 0, 4), values(1, 2, 0)).values_only(),
    Sample(values(1, 3, 4), values(1, 2, 5)).refused("shapes must agree"),
    measured=True,
)
