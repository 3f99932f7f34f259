"""Layers as plain loops over NumPy. They share no code with armrt, so that a misreading cannot hide in both."""

import math

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def windows(x, window, strides, pads, dilations=1, fill=0.0):
    """[batch, *positions, channels, *window] from [batch, *space, channels]."""
    rank = len(window)
    strides, dilations = np.broadcast_to(strides, rank), np.broadcast_to(dilations, rank)
    padded = np.pad(x, [(0, 0), *np.broadcast_to(pads, (rank, 2)), (0, 0)], constant_values=fill)
    spans = (np.array(window) - 1) * dilations + 1
    views = np.lib.stride_tricks.sliding_window_view(padded, spans, range(1, rank + 1))
    return views[(slice(None), *(slice(None, None, step) for step in (*strides, 1, *dilations)))]


def conv(x, weights, bias=0, strides=1, pads=0, dilations=1):
    patches = windows(x, weights.shape[1:-1], strides, pads, dilations)
    depth, groups = weights.shape[-1], x.shape[-1] // weights.shape[-1]
    outputs = []
    for index, weight in enumerate(weights):
        first = index * groups // len(weights) * depth
        group = patches.take(range(first, first + depth), x.ndim - 1)
        outputs.append(np.tensordot(group, np.moveaxis(weight, -1, 0), weight.ndim))
    return np.stack(outputs, -1) + bias


def conv_transpose(x, weights, strides, before, size):
    result = np.zeros((len(x), *size, len(weights)))
    for pixel in np.ndindex(*x.shape[1:3]):
        for tap in np.ndindex(*weights.shape[1:3]):
            row, column = np.multiply(pixel, strides) + tap - before
            if 0 <= row < size[0] and 0 <= column < size[1]:
                result[:, row, column] += x[:, pixel[0], pixel[1]] @ weights[:, tap[0], tap[1]].T
    return result


def pool(combine, x, window, strides, pads=0, fill=np.nan, dilations=1):
    """`combine` is one of NumPy's reductions that skip NaN, which padding is by default."""
    return combine(windows(x, window, strides, pads, dilations, fill), tuple(range(-len(window), 0)))


def normalize(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def neighbouring_squares(x, before, after):
    channels = range(x.shape[-1])
    return np.stack([np.square(x[..., max(c - before, 0) : c + after + 1]).sum(-1) for c in channels], -1)


def resize(x, size, place, pick=None):
    """`place(i, inputs, outputs)` is where output i reads; `pick` rounds that, or else it is interpolated."""
    for axis, count in zip((1, 2), size, strict=True):
        length = x.shape[axis]
        places = [min(max(place(i, length, count), 0), length - 1) for i in range(count)]
        places = [float(pick(at) if pick else at) for at in places]
        x = np.apply_along_axis(lambda line, at=places: np.interp(at, range(len(line)), line), axis, x)
    return x


def space_to_batch(x, block, pads):
    x = np.pad(x, [(0, 0), *pads, (0, 0)])
    return np.concatenate([x[:, row :: block[0], column :: block[1]] for row, column in np.ndindex(*block)])


def batch_to_space(x, block):
    result = np.zeros((len(x) // math.prod(block), x.shape[1] * block[0], x.shape[2] * block[1], x.shape[3]))
    for (row, column), part in zip(np.ndindex(*block), np.split(x, math.prod(block)), strict=True):
        result[:, row :: block[0], column :: block[1]] = part
    return result


def depth_to_space(x, block, channels_first=False):
    count = block * block
    parts = [x[..., i::count] for i in range(count)] if channels_first else np.split(x, count, -1)
    return batch_to_space(np.concatenate(parts), (block, block))


def scatter(x, indices, updates, combine=lambda old, new: new):
    result = x.copy()
    for index, update in zip(indices, updates, strict=True):
        result[tuple(index)] = combine(result[tuple(index)], update)
    return result


def lstm(x, hidden, cell, w, r, bias, peep=None, norm=None, project=None, clips=(np.inf, np.inf), store=None):
    """Over x [batch, time, inputs]. Parameters are dicts by gate; `store` rounds (hidden, cell) to their storage."""
    store_hidden, store_cell = store or (np.asarray, np.asarray)

    def level(gate, step, hidden, cell):
        total = step @ w[gate].T + hidden @ r[gate].T + (peep or {}).get(gate, 0) * cell
        return (normalize(total, -1, 1e-8) * norm[gate] if norm else total) + bias[gate]

    outputs = []
    for step in x.swapaxes(0, 1):
        forget = sigmoid(level("f", step, hidden, cell))
        admit = sigmoid(level("i", step, hidden, cell)) if "i" in w else 1 - forget
        cell = store_cell(np.clip(forget * cell + admit * np.tanh(level("g", step, hidden, cell)), -clips[0], clips[0]))
        hidden = sigmoid(level("o", step, hidden, cell)) * np.tanh(cell)
        hidden = store_hidden(np.clip(project(hidden), -clips[1], clips[1]) if project else hidden)
        outputs.append(hidden)
    return np.stack(outputs, 1), hidden, cell


def overlap(a, b):
    height, width = (max(min(a[i + 2], b[i + 2]) - max(a[i], b[i]), 0) for i in (0, 1))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return height * width / (areas - height * width)


def suppress(boxes, scores, limit, iou_threshold, score_threshold):
    kept = []
    for index in sorted(range(len(boxes)), key=lambda i: -scores[i]):
        if scores[index] >= score_threshold and all(overlap(boxes[index], boxes[k]) <= iou_threshold for k in kept):
            kept.append(index)
    return kept[:limit]


def detect(encodings, scores, anchors, limit, thresholds, per_box=1, per_class=None):
    """Boxes, classes, scores and counts, for scores with no background column."""
    rows, counts = np.zeros((len(scores), limit * per_box, 6)), []
    for image, (encoding, score) in enumerate(zip(encodings, scores, strict=True)):
        centres = encoding[:, :2] / 10 * anchors[:, 2:] + anchors[:, :2]
        halves = np.exp(encoding[:, 2:4] / 5) * anchors[:, 2:] / 2
        boxes = np.hstack([centres - halves, centres + halves])
        if per_class is None:
            kept = suppress(boxes, score.max(1), limit, *thresholds)
            found = [(i, label) for i in kept for label in np.argsort(-score[i], kind="stable")[:per_box]]
        else:
            found = [
                (i, c) for c, column in enumerate(score.T) for i in suppress(boxes, column, per_class, *thresholds)
            ]
            found = [found[k] for k in np.argsort([-score[pair] for pair in found], kind="stable")[:limit]]
        for place, (index, label) in enumerate(found):
            rows[image, place] = [*boxes[index], label, score[index, label]]
        counts.append(len(found) // per_box)
    return rows[..., :4], rows[..., 4], rows[..., 5], np.array(counts, float)
