"""Reads what a MindIR file says about the kernels that it calls."""

from mindspore.train.mind_ir_pb2 import ModelProto


def kernels_in(path):
    """For each call of a kernel, its attributes by name. Only strings have their values."""
    model = ModelProto.FromString(path.read_bytes())
    primitives = {primitive.name: primitive for primitive in model.primitives}
    nodes = [node for graph in (model.graph, *model.functions) for node in graph.node]
    called = [primitives.get(node.op_type.removeprefix("REF::")) for node in nodes]
    return [
        {attribute.name: attribute.s.decode() for attribute in primitive.attribute}
        for primitive in called
        if primitive and primitive.op_type == "Custom"
    ]


def primitives_in(path):
    return {primitive.op_type for primitive in ModelProto.FromString(path.read_bytes()).primitives}
