"""Each library's Greedy NMS. Conversions to the form that it likes best happen before the timing.

Each function takes one image and returns a call that gives the kept indices.
"""

import cv2
import numpy as np
import onnx
import onnxruntime
import powerboxes
import torch
import torchvision

import nonmax
from nonmax.geometry.formats import from_xyxy

IOU = 0.5


def use_one_thread():
    nonmax.set_threads(1)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


def _apart(boxes, labels):
    """For the peers that know no labels: each label's boxes, moved to a place of their own."""
    if labels is None:
        return boxes
    return boxes + (labels * (np.ptp(boxes) + 1.0))[:, None].astype(np.float64)


def ours(boxes, scores, labels):
    return lambda: nonmax.nms(boxes, scores, IOU, labels=labels)


def ours_on_tensors(boxes, scores, labels):
    return ours(*(x if x is None else torch.from_numpy(x) for x in (boxes, scores, labels)))


def with_torchvision(boxes, scores, labels, iou=IOU, library=torchvision.ops):
    boxes, scores = torch.from_numpy(boxes), torch.from_numpy(scores)
    if labels is None:
        return lambda: library.nms(boxes, scores, iou)
    labels = torch.from_numpy(labels)
    return lambda: library.batched_nms(boxes, scores, labels, iou)


def with_opencv(boxes, scores, labels, iou=IOU, library=cv2.dnn):
    sized = from_xyxy(boxes.astype(np.float64), "xywh")
    if labels is None:
        return lambda: library.NMSBoxes(sized, scores, 0, iou)
    labels = labels.astype(np.int32)
    return lambda: library.NMSBoxesBatched(sized, scores, labels, 0, iou)


def _onnx_session():
    kinds = {"boxes": 1, "scores": 1, "most": 7, "iou": 1, "floor": 1}  # 1: float, 7: int64
    inputs = [onnx.helper.make_tensor_value_info(n, kind, None) for n, kind in kinds.items()]
    output = onnx.helper.make_tensor_value_info("kept", 7, None)
    node = onnx.helper.make_node("NonMaxSuppression", list(kinds), ["kept"])
    graph = onnx.helper.make_graph([node], "nms", inputs, [output])
    opsets = [onnx.helper.make_opsetid("", 11)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


SESSION = _onnx_session()


def onnx_inputs(boxes, scores, labels, iou=IOU):
    """Its own layout for labels: a score for every box and label, here 0 for all but one."""
    codes = np.zeros(len(scores), int) if labels is None else np.unique_inverse(labels)[1]
    table = np.zeros((1, codes.max() + 1, len(scores)), np.float32)
    table[0, codes, np.arange(len(scores))] = scores
    feed = {"boxes": boxes[None], "scores": table, "most": np.array([len(scores)])}
    return feed | {"iou": np.float32([iou]), "floor": np.float32([0])}


def with_onnxruntime(*image, iou=IOU):
    feed = onnx_inputs(*image, iou)
    return lambda: SESSION.run(None, feed)[0][:, 2]


def _with_powerboxes(function):
    def prepare(boxes, scores, labels, iou=IOU):
        boxes, scores = _apart(boxes, labels), scores.astype(np.float64)
        return lambda: function(boxes, scores, iou, 0.0)

    return prepare


# With the most boxes that each is given: the quadratic ones would take minutes on more.
PEERS = {
    "torchvision": (with_torchvision, 20_000),
    "OpenCV": (with_opencv, 20_000),
    "onnxruntime": (with_onnxruntime, 20_000),
    "powerboxes nms": (_with_powerboxes(powerboxes.nms), 20_000),
    "powerboxes rtree_nms": (_with_powerboxes(powerboxes.rtree_nms), np.inf),
}
