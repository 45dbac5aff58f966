"""Runs a graph of ONNX nodes on the inference engines, in float32 on all cores."""

import os

import numpy as np

THREADS = len(os.sched_getaffinity(0))


def model_of(nodes, inputs, constants=None, opset=23):
    """The graph's result is the first output of its last node."""
    from onnx import helper, numpy_helper

    def described(name, array, shape):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)

    graph = helper.make_graph(
        [helper.make_node(kind, sources, results, **options) for kind, sources, results, options in nodes],
        "race",
        [described(name, array, array.shape) for name, array in inputs.items()],
        [described(nodes[-1][2][0], next(iter(inputs.values())), None)],
        [numpy_helper.from_array(array, name) for name, array in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def onnxruntime(model, inputs):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options)
    [result], binding = session.run(None, inputs), session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, result.dtype, result.shape, result.ctypes.data)
    return lambda: session.run_with_iobinding(binding) or result


def openvino(model, inputs):
    """`model` is ONNX, or OpenVINO's own."""
    import openvino

    core = openvino.Core()
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": THREADS}
    request = core.compile_model(
        core.read_model(model) if isinstance(model, bytes) else model, "CPU", settings
    ).create_infer_request()
    for number, array in enumerate(inputs.values()):
        request.get_input_tensor(number).data[...] = array
    return lambda: request.infer(share_outputs=True)[0]


def as_arrays(result):
    """From a tensor, an array, a function that makes one, or a tuple of those."""
    results = result if isinstance(result, tuple) else (result() if callable(result) else result,)
    return [np.array(each.detach().float() if hasattr(each, "detach") else each, np.float32) for each in results]


def are_close(ours, theirs):
    return all(
        a.shape == b.shape and abs(a - b).max() <= 1e-3 * abs(b).max() for a, b in zip(ours, theirs, strict=True)
    )
