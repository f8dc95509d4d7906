"""The functions that some recipes define beside `speed_up`. They are text, since the user pastes them.

A helper that sets the model up for a shape is named `set_up_for`, so that a worker can count its calls.
"""

CASTING = """
def casting(forward, dtype):
    def cast(value, dtype):
        return tree_map_only(torch.Tensor, lambda t: t.to(dtype) if t.is_floating_point() else t, value)

    return lambda *args, **kwargs: cast(forward(*cast(args, dtype), **cast(kwargs, dtype)), torch.float32)
"""

COPYING = """
def copying(forward):
    # The next replay of a CUDA graph writes over its result.
    return torch.no_grad()(lambda *args, **kwargs: copy.deepcopy(forward(*args, **kwargs)))
"""

CLONING = """
def cloning(forward):
    # The next replay of a CUDA graph writes over its result.
    return lambda *args, **kwargs: tree_map_only(torch.Tensor, torch.clone, forward(*args, **kwargs))
"""

GRAPHED = """
def set_up_for(forward, leaves, spec):
    held = [t.clone() if torch.is_tensor(t) else t for t in leaves]
    args, kwargs = tree_unflatten(held, spec)
    with torch.cuda.device(next(t.device for t in held if torch.is_tensor(t) and t.is_cuda)):
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                forward(*args, **kwargs)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream):
            return graph, held, forward(*args, **kwargs)


def graphed(forward):
    graphs = {}

    def call(*args, **kwargs):
        leaves, spec = tree_flatten((args, kwargs))
        key = str([(t.shape, t.dtype) if torch.is_tensor(t) else t for t in leaves])
        if key not in graphs:
            graphs[key] = set_up_for(forward, leaves, spec)
        graph, held, result = graphs[key]
        for mine, given in zip(held, leaves):
            if torch.is_tensor(given):
                mine.copy_(given)
        graph.replay()
        return result

    return call
"""

ONNX = """
class Splitter(pickle.Pickler):
    def persistent_id(self, value):
        if torch.is_tensor(value):
            self.tensors.append(value)
            return len(self.tensors) - 1


class Joiner(pickle.Unpickler):
    def persistent_load(self, number):
        return self.tensors[number]


def split(value):
    # Its tensors, also those in a cache, and an outline of all else.
    splitter = Splitter(outline := io.BytesIO())
    splitter.tensors = []
    splitter.dump(value)
    return splitter.tensors, outline.getvalue()


def join(tensors, outline):
    joiner = Joiner(io.BytesIO(outline))
    joiner.tensors = tensors
    return joiner.load()


def set_up_for(model, forward, tensors, outline, varying):
    class Flat(torch.nn.Module):
        def forward(self, tensors):
            args, kwargs = join(tensors, outline)
            results, outlines[0] = split(forward(*args, **kwargs))
            return results

    flat, outlines, options = Flat().eval(), [None], onnxruntime.SessionOptions()
    flat.model, options.intra_op_num_threads = model, torch.get_num_threads()
    axes = [dict.fromkeys(each, torch.export.Dim.AUTO) for each in varying]
    with torch.no_grad(), torch.fx.experimental._config.patch(backed_size_oblivious=True):
        program = torch.export.export(flat, ([t.clone() for t in tensors],), dynamic_shapes=(axes,))
    with tempfile.TemporaryDirectory() as folder:
        names = [f"input{number}" for number in range(len(tensors))]
        torch.onnx.export(program, input_names=names, verbose=False).save(f"{folder}/m.onnx", external_data=True)
        session = onnxruntime.InferenceSession(f"{folder}/m.onnx", options, ["CPUExecutionProvider"])
    guards, fed = program.module()._guards_fn.forward, {each.name: int(each.name[5:]) for each in session.get_inputs()}

    def run(tensors):
        guards(*tensors)  # The graph holds one branch of any `if` on a shape.
        arrays = session.run(None, {name: tensors[number].numpy(force=True) for name, number in fed.items()})
        return join([torch.from_numpy(array) for array in arrays], outlines[0])

    return run


def in_onnx_runtime(model):
    forward, exports = model.forward, {}

    def call(*args, **kwargs):
        tensors, outline = split((args, kwargs))
        seen, runs = exports.setdefault((outline, *((t.dtype, t.dim()) for t in tensors)), ([], []))
        for run in runs:
            with contextlib.suppress(AssertionError):
                return run(tensors)
        # As in torch.compile, an axis becomes dynamic once it has varied.
        seen.append([t.shape for t in tensors])
        varying = [[axis for axis, sizes in enumerate(zip(*each)) if len(set(sizes)) > 1] for each in zip(*seen)]
        if len(seen) == 2:
            runs.clear()
        runs.insert(0, set_up_for(model, forward, tensors, outline, varying))
        return runs[0](tensors)

    return call
"""
