"""What is free on one node at one moment."""

from packer._planning.problem import ONE, Kind, Shape


class Room:
    __slots__ = ("cpus", "gpu_memory", "idle", "kind", "memory", "seats", "share")

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.cpus, self.memory, self.idle = kind.cpus, kind.memory, kind.gpus
        self.share = [ONE] * kind.gpus
        self.gpu_memory = [kind.gpu_memory] * kind.gpus
        self.seats = [kind.per_gpu] * kind.gpus

    def find(self, shape: Shape) -> tuple[int, ...] | None:
        """GPUs for the shape, or None. A slice goes to the fullest card that has room."""
        whole, share, gpu_memory, cpus, memory = shape
        if cpus > self.cpus or memory > self.memory or whole > self.idle:
            return None
        if whole:
            empty = self.kind.per_gpu
            return tuple([gpu for gpu, seats in enumerate(self.seats) if seats == empty][:whole])
        if not (share or gpu_memory):
            return ()
        best, least = None, None
        for gpu, seats in enumerate(self.seats):
            if seats and share <= self.share[gpu] and gpu_memory <= self.gpu_memory[gpu]:
                left = (self.gpu_memory[gpu], self.share[gpu])
                if least is None or left < least:
                    best, least = (gpu,), left
        return best

    def take(self, shape: Shape, gpus: tuple[int, ...], copies: int = 1) -> None:
        """Occupy room, or with ``copies=-1`` give it back."""
        whole, share, gpu_memory, cpus, memory = shape
        self.cpus -= copies * cpus
        self.memory -= copies * memory
        empty = self.kind.per_gpu
        for gpu in gpus:
            self.idle -= self.seats[gpu] == empty
            self.seats[gpu] -= copies * (empty if whole else 1)
            self.idle += self.seats[gpu] == empty
            if not whole:
                self.share[gpu] -= copies * share
                self.gpu_memory[gpu] -= copies * gpu_memory
