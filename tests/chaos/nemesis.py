"""Dealing out faults. A seed fixes their order, victims and lengths, but not their interleaving."""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.faults import FAULTS

_AT_ONCE = 8


class Nemesis:
    def __init__(self, installation, seed, names, say):
        self.injected = Counter()
        self._installation = installation
        self._seed = seed
        self._say = say
        self._deck = enumerate(_shuffled_over_and_over(names, random.Random(seed)))
        self._drawing = threading.Lock()

    def strike(self, count, duration_s):
        """Spread so many faults over the time, and return when the last is mended."""
        began = time.monotonic()
        with ThreadPoolExecutor(_AT_ONCE) as threads:
            strikes = []
            for number in range(count):
                strikes.append(threads.submit(self._strike_once))
                time.sleep(max(0, began + (number + 1) * duration_s / count - time.monotonic()))
                for each in strikes:
                    if each.done():
                        each.result()  # a fault that could not be mended ends the round
        for each in strikes:
            each.result()

    def _strike_once(self):
        """A fault that finds nothing to strike gives way to the next."""
        for _ in FAULTS:
            with self._drawing:
                number, name = next(self._deck)
            self._say(name)
            generator = random.Random(f"{self._seed} {number}")
            if FAULTS[name](self._installation, generator) is not False:
                with self._drawing:
                    self.injected[name] += 1
                return


def _shuffled_over_and_over(names, generator):
    """Every kind comes once before any comes twice."""
    return itertools.chain.from_iterable(
        generator.sample(names, len(names)) for _ in itertools.count()
    )
