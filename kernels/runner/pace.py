"""How many calls a line's batch has."""

from collections import deque
from statistics import median

# A longer call is not changed by what the caches held before it, so it needs no lead-in.
_LONG_CALL_SECONDS = 0.02
_REMEMBERED_TURNS = 15


class Pace:
    """It follows the latest turns. Caches go on warming during a batch, so a line whose batches were left longer than
    its rival's by one noisy warm-up would read faster throughout."""

    def __init__(self, batch_seconds: float, call_seconds: float, most_calls: int) -> None:
        self._batch_seconds, self._most_calls = batch_seconds, most_calls
        self._seen = deque([call_seconds], _REMEMBERED_TURNS)
        self.call_seconds = call_seconds
        """The wall time that one call takes up, with whatever is done for it untimed."""

    @property
    def calls(self) -> int:
        return max(1, min(self._most_calls, round(self._batch_seconds / self.call_seconds)))

    @property
    def lead_in(self) -> int:
        return 0 if self.call_seconds > _LONG_CALL_SECONDS else max(1, self.calls // 4)

    @property
    def turn_seconds(self) -> float:
        return (self.calls + self.lead_in) * self.call_seconds

    def follow(self, call_seconds: float) -> None:
        self._seen.append(max(call_seconds, 1e-9))
        self.call_seconds = median(self._seen)
