"""The ranks of a collective NEFF, which meet through files. Like the runtime's, each execution waits for all ranks."""

import os
import pickle

import standin

PATIENCE_S, POLL_S = 60, 0.002


class Communicator:
    def __init__(self, rank, size):
        standin.check_variables("NEURON_RT_ROOT_COMM_ID")
        host, port = os.environ["NEURON_RT_ROOT_COMM_ID"].split(":")
        standin.require(host == "localhost", "the ranks of one host meet on its loopback interface")
        self.rank, self._size, self._meetings = rank, size, 0
        self._folder = standin.ROOT / f"communicator-{port}-{os.getppid()}"
        self._folder.mkdir(exist_ok=True)
        cores = self.meet("load", int(os.environ["NEURON_RT_VISIBLE_CORES"]))
        standin.require(cores == list(range(cores[0], cores[0] + size)), f"the cores {cores} are not adjacent")

    def meet(self, step, payload=None):
        """Every rank's payload."""
        self._meetings += 1
        files = [self._folder / f"{self._meetings}-{rank}" for rank in range(self._size)]
        (draft := self._folder / f"draft-{self.rank}").write_bytes(pickle.dumps((step, payload)))
        draft.replace(files[self.rank])
        for _ in range(int(PATIENCE_S / POLL_S)):
            if all(file.exists() for file in files):
                break
            standin.wait(POLL_S)
        standin.require(all(file.exists() for file in files), f"rank {self.rank} waits for ever to {step}")
        steps, payloads = zip(*(pickle.loads(file.read_bytes()) for file in files), strict=True)
        standin.require(set(steps) == {step}, f"the ranks are at different steps: {steps}")
        return list(payloads)
