"""The functions that some recipes define beside `speed_up`. They are text, since the user pastes them.

A helper that sets the model up for a shape is named `set_up_for`, so that a worker can count its calls.
"""

CASTING = """
def casting(forward, dtype):
    def cast(value, dtype):
        return tree_map_only(torch.Tensor, lambda t: t.to(dtype) if t.is_floating_point() else t, value)

    @functools.wraps(forward)
    def call(*args, **kwargs):
        return cast(forward(*cast(args, dtype), **cast(kwargs, dtype)), torch.float32)

    return call
"""

COPYING = """
def copying(forward):
    # The next replay of a CUDA graph writes over its result.
    return functools.wraps(forward)(torch.no_grad()(lambda *args, **kwargs: copy.deepcopy(forward(*args, **kwargs))))
"""

CLONING = """
def cloning(forward):
    # The next replay of a CUDA graph writes over its result.
    return functools.wraps(forward)(lambda *args, **kw: tree_map_only(torch.Tensor, torch.clone, forward(*args, **kw)))
"""

OVERRIDING = """
def overriding(generate, **settings):
    return functools.wraps(generate)(lambda *args, **kwargs: generate(*args, **kwargs | settings))
"""

CHECKPOINTED = """
def checkpointed(block):
    @contextlib.contextmanager
    def again():  # The second run of a block must not move its running statistics.
        kept = [each.clone() for each in block.buffers()]
        try:
            yield
        finally:
            for buffer, values in zip(block.buffers(), kept):
                buffer.data.copy_(values)

    settings = {"use_reentrant": False, "context_fn": lambda: (contextlib.nullcontext(), again())}
    return functools.partial(torch.utils.checkpoint.checkpoint, block.forward, **settings)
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

    @functools.wraps(forward)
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

SPLITTING = """
def split(value):
    # Its tensors, also those in a cache, and an outline of all else.
    tensors, pickler = [], pickle.Pickler(outline := io.BytesIO())
    pickler.persistent_id = lambda each: (tensors.append(each) or len(tensors)) if torch.is_tensor(each) else None
    pickler.dump(value)
    return tensors, outline.getvalue()


def join(tensors, outline):
    unpickler = pickle.Unpickler(io.BytesIO(outline))
    unpickler.persistent_load = lambda number: tensors[number - 1]
    return unpickler.load()
"""

ONNX = """
def set_up_for(module, tensors, outline, axes):
    def forward(tensors):
        args, kwargs = join(tensors, outline)
        results, outlines[0] = split(module(*args, **kwargs))
        return results

    flat, options, outlines = torch.nn.Sequential(module), onnxruntime.SessionOptions(), [None]
    flat.forward, options.intra_op_num_threads = forward, torch.get_num_threads()
    names = [f"in{number}" for number in range(len(tensors))]
    with torch.no_grad(), torch.fx.experimental._config.patch(backed_size_oblivious=True):
        program = torch.export.export(flat.eval(), ([t.clone() for t in tensors],), dynamic_shapes=(axes,))
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(program, input_names=names, verbose=False).save(f"{folder}/m.onnx", external_data=True)
        session = onnxruntime.InferenceSession(f"{folder}/m.onnx", options, ["CPUExecutionProvider"])
    guards, fed = program.module()._guards_fn.forward, [each.name for each in session.get_inputs()]

    def run(tensors):
        guards(*tensors)  # The graph holds one branch of any `if` on a shape.
        arrays = session.run(None, {name: tensors[int(name[2:])].numpy(force=True) for name in fed})
        return join([torch.from_numpy(array) for array in arrays], outlines[0])

    return run


def in_onnx_runtime(module, exports):
    def call(*args, **kwargs):
        tensors, outline = split((args, kwargs))
        seen, runs = exports.setdefault(str([outline, *((t.dtype, t.dim()) for t in tensors)]), ([], []))
        for run in runs:
            with contextlib.suppress(AssertionError):
                return run(tensors)
        seen.append([t.shape for t in tensors])  # As in torch.compile, an axis becomes dynamic once it has varied.
        axes = [{n: torch.export.Dim.AUTO for n, size in enumerate(zip(*t)) if len(set(size)) > 1} for t in zip(*seen)]
        runs[:] = set_up_for(module, tensors, outline, axes), *runs * (len(seen) > 2)
        return runs[0](tensors)

    return functools.wraps(module.forward)(call)
"""
