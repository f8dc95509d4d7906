from collections.abc import Callable

import numba
import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

# Elements that a thread counts and then packs: few enough to be in its cache for the second read, and enough to
# hide the wait for the other threads after each round.
CHUNK = 2**18
# A step takes one cache line, which is one AVX-512 vector or two of half that size.
LINE_BYTES = 64
# Row m lists the 32-bit words whose bits are set in m, and then the others.
FRONT_FIRST = np.array([sorted(range(8), key=lambda word: not m >> word & 1) for m in range(256)], np.int32)
WORD = ir.IntType(32)


def instruction(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(get_or_insert_function(builder.module, signature, name), operands)


def to_front(builder: ir.IRBuilder, words: ir.Value, kept: ir.Value, table: ir.Value, features: str) -> ir.Value:
    if "+avx512f" in features:  # In a register, since some AMD cores are slow to compress straight to memory.
        return instruction(builder, "llvm.x86.avx512.mask.compress.v16i32", words.type, words, words, kept)
    row = builder.zext(builder.bitcast(kept, ir.IntType(8)), WORD)
    sources = builder.load(builder.gep(builder.bitcast(table, words.type.as_pointer()), [row]), align=4)
    if "+avx2" in features:
        return instruction(builder, "llvm.x86.avx2.permd", words.type, words, sources)
    moved = words
    for lane in map(WORD, range(8)):  # The same permutation, for any CPU.
        word = builder.extract_element(words, builder.extract_element(sources, lane))
        moved = builder.insert_element(moved, word, lane)
    return moved


@intrinsic
def store_kept(typing, x, i, threshold, out, at, table):
    """Stores the line at x[i] to out[at], with the values above the threshold first. Returns where those end."""

    def emit(context, builder, signature, arguments):
        source, target, rows = (
            context.make_array(signature.args[each])(context, builder, arguments[each]).data for each in (0, 3, 5)
        )
        _, i, threshold, _, at, _ = arguments
        features, words_each = context.codegen().magic_tuple()[2], x.dtype.bitwidth // 32
        words = ir.VectorType(WORD, 16 if "+avx512f" in features else 8)
        values = ir.VectorType(threshold.type, words.count // words_each)
        compare = builder.fcmp_ordered if x.dtype in numba.types.real_domain else builder.icmp_signed
        limits = values(None)
        for lane in map(WORD, range(values.count)):
            limits = builder.insert_element(limits, threshold, lane)

        for start in range(0, LINE_BYTES // 4 // words_each, values.count):
            address = builder.gep(source, [builder.add(i, i.type(start))])
            loaded = builder.load(builder.bitcast(address, values.as_pointer()), align=1)
            kept = compare(">", loaded, limits)
            # A 64-bit value moves as two words.
            kept_words = builder.shuffle_vector(kept, kept, words([word // words_each for word in range(words.count)]))
            moved = to_front(builder, builder.bitcast(loaded, words), kept_words, rows, features)
            builder.store(moved, builder.bitcast(builder.gep(target, [at]), words.as_pointer()), align=1)
            at = builder.add(at, builder.ctpop(builder.zext(builder.bitcast(kept, ir.IntType(values.count)), at.type)))
        return at

    return numba.intp(x, numba.intp, x.dtype, out, numba.intp, table), emit


@numba.njit
def count_kept(x, threshold):
    count = numba.int32(0)
    for i in range(len(x)):
        count = numba.int32(count + (x[i] > threshold))
    return count


@numba.njit
def pack(x, threshold, out):
    """`out` is exactly as long as what is kept, since the next chunk's thread writes behind it."""
    i, at, step = 0, 0, LINE_BYTES // x.itemsize
    while at + step <= len(out):
        at = store_kept(x, i, threshold, out, at, FRONT_FIRST)
        i += step
    while at < len(out):
        out[at] = x[i]
        at += x[i] > threshold
        i += 1


@numba.njit(parallel=True)
def keep_in_order(x, threshold, out, threads):
    """In each round every thread packs the chunk that it last counted, and counts its next."""
    stride, ends = threads * CHUNK, np.zeros(threads + 1, np.intp)
    counts = np.zeros(threads, np.intp)
    for first in range(-stride, len(x), stride):
        for thread in numba.prange(threads):
            start = first + np.intp(thread) * CHUNK
            if start >= 0:
                pack(x[start : start + CHUNK], threshold, out[ends[thread] : ends[thread + 1]])
            counts[thread] = count_kept(x[start + stride : start + stride + CHUNK], threshold)
        ends[0] = ends[threads]
        for thread in range(threads):
            ends[thread + 1] = ends[thread] + counts[thread]
    return ends[0]


def simd_filter(x: np.ndarray, threshold: float, out: np.ndarray) -> Callable:
    limit, threads = x.dtype.type(threshold), min(numba.get_num_threads(), -(-len(x) // CHUNK))
    return lambda: keep_in_order(x, limit, out, threads)
