"""The numbers of the timing method. docs/method.md explains it, and tests/test_stopping.py simulates it."""

# What counts as an answer

RISK = 0.05
"""The chance that a pair's interval ever misses its true ratio, however often it is looked at."""
MIN_BLOCKS = 6
"""The fewest whose range holds their median at that risk."""
PRECISION = 0.1
"""A reported figure is sampled until its interval is this narrow on each side, or the budget ends."""
LEAST_VISITS = 2
"""A machine keeps one state for seconds, so no figure is settled by one visit alone."""
BLOCKS_FOR_A_NARROW_VERDICT = 12
"""Most of the risk lies in the first six blocks. So with fewer than these, a verdict must clear the margin widely."""

# How a budget is spent

VISITS = 4
"""The parts into which a case's budget is cut."""
BLOCKS_IN_A_LATER_VISIT = 2
"""At least."""
OVERTIME_BUDGETS = 25
"""The most that a line gets while one of its verdicts is within reach. Slow calls need it to get enough blocks."""
BLOCKS_WITHIN_REACH = 100
MARGINS_WORTH_OVERTIME = 3
"""A verdict is within reach if that many blocks could show a gap of this many margins. A smaller one costs too much."""
MORE_BUDGETS = 4
"""What More samples, a close call at a crossover, a retrial of the gate and a model's final each get."""
HURRIED_BUDGET = 0.05
"""With so small a budget, as in Live, the user wants each point at once and for good."""
RESUMING_SHARE = 0.5
"""A case waits for its later visits only if coming back costs under this share of its sampling time."""

# Blocks and batches

BLOCKS_PER_SECOND = 700
"""In one worker. The luck of a block's buffers is most of its noise, so many short blocks tell most."""
MOST_BLOCKS_IN_A_VISIT = 64
MOST_ROUNDS_IN_A_BLOCK = 100
# The shorter a batch, the less the machine changes between it and its pair. But it must hide a thread pool's
# wake-up after another worker's turn, and on a GPU the wait.
BATCH_SECONDS_IN_ONE_WORKER = 0.0005
BATCH_SECONDS_IN_SEVERAL_WORKERS = 0.002
BATCH_SECONDS_ON_A_GPU = 0.004
MOST_BATCHES_IN_A_BUDGET = 4000
"""A large budget gets longer batches, so that its samples stay quick to store and to read."""
LONG_CALL_SECONDS = 0.02
"""A longer call is not changed by what the caches held before it, so it needs no lead-in."""

# Lines that are too slow for the larger sizes

DROP_AT_BUDGETS_A_CALL = 5
DROP_AT_TIMES_THE_LEADER = 3
HEAT_DROPS_AT = 2
"""A model's speed-up that takes this many times the model's first call is not checked or timed further."""

# A model's examples

EXAMPLES = 12
"""The most that are taken. That is more than the eight compiles after which torch falls back to eager mode."""
EXAMPLES_OF_ONE_SHAPE = 3
"""Of draws of get_inputs that differ only in their values."""
EXAMPLE_BYTES = 2**29
"""No further example is taken once they hold this much."""
SHARE_OF_EXAMPLES_IN_HEATS = 1 / 3
"""The others are held back for the final."""
SET_UPS_OF_A_GENERAL_RECIPE = 3
"""torch compiles for the first shape, for any shape, and again where a size is 1."""
SCORE_NOISE = 0.01
"""The share of the user's score that an exact recipe may lose, since another rounding can turn a near tie."""
STEADY_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
"""Has glibc keep a model's temporaries. Otherwise a new process may pay page faults that its rival does not."""

# Tournaments

FIRST_HEAT, LATER_HEATS = 4, 16
"""The most entrants in a heat. The first heat shows how much memory one takes, and gives Stop something to keep."""
PROCESSES_AT_ONCE = 4
"""The most entrants in a heat if each has a process of its own."""
MOST_FINALISTS = 7
MARGINS_WORTH_A_FINAL = 1.5
"""A further candidate that seems this many margins behind the leader meets it in a final, unless that is sure."""
FINALISTS_SETUP_SECONDS = 30
"""Beyond the first two, finalists are admitted only while setting them all up again takes less than this."""
BUDGETS_IN_A_HEAT, BUDGETS_IN_A_FINAL = 1 / 7, 1 / 2
"""For each configuration. All races of 64 configurations then sample for under a quarter of 64 budgets."""

# The gate

MOST_RETRIALS = 10
"""A suspect that is still open gets this many trials in fresh workers. Most need one or two."""
CLOSE_CALL, CLOSE_CALL_AT_WORST = 1.25, 2
"""An open verdict fails nothing if its ratio, and its interval's upper end, are within these factors of the limit."""
