"""How many more calls this worker can start now. Celery's thread takes; the executor frees."""

import threading


class Slots:
    def __init__(self, **capacity: int) -> None:
        self.capacity = capacity
        self.used = dict.fromkeys(capacity, 0)
        self.popping = False
        self._shut: set[str] = set()
        self._offered: set[str] = set()
        self._lock = threading.Lock()

    def offer(self) -> dict[str, int]:
        """The free slots of each lane that has any, for the pop that is about to start."""
        with self._lock:
            free = {lane: self.capacity[lane] - used for lane, used in self.used.items()}
            free = {lane: n for lane, n in free.items() if n > 0 and lane not in self._shut}
            self._offered, self.popping = set(free), bool(free)
            return free

    def take(self, lane: str) -> None:
        with self._lock:
            self.used[lane] += 1

    def free(self, lane: str) -> bool:
        """Returns whether the pop under way leaves this lane out, and so must start afresh."""
        with self._lock:
            self.used[lane] -= 1
            left_out = lane not in self._offered and lane not in self._shut
            self._offered.add(lane)
            return left_out

    def shut(self, *lanes: str) -> None:
        """Offers nothing on these lanes, and opens any other."""
        with self._lock:
            self._shut = set(lanes)

    def is_shut(self, lane: str) -> bool:
        return lane in self._shut
