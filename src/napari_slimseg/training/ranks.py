"""This process's place among those that `torchrun` started. Alone, it is the only rank."""

import atexit
import os
from dataclasses import dataclass

import torch
from torch import distributed, nn


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    own: int = 0
    count: int = 1

    @classmethod
    def join(cls, device: str) -> "Ranks":
        if not distributed.is_torchelastic_launched():
            return cls(torch.device(device))
        if not distributed.is_initialized():
            if device == "cuda":
                torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))  # Or every rank would also use the first GPU.
            distributed.init_process_group("nccl" if device == "cuda" else "gloo")
            atexit.register(distributed.destroy_process_group)
        local = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if device == "cuda" else "cpu")
        return cls(local, distributed.get_rank(), distributed.get_world_size())

    @property
    def leads(self) -> bool:
        return self.own == 0

    def share_gradients(self, network: nn.Module) -> nn.Module:
        if self.count == 1:
            return network
        # Heads of deep supervision with a weight of 0 get no gradient.
        return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)

    def highest(self, value: float) -> float:
        """All ranks must decide alike when to stop, so they decide on a value that they share."""
        if self.count == 1:
            return value
        shared = torch.tensor(value, device=self.device)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX)
        return shared.item()

    def wait_for_all(self) -> None:
        if self.count > 1:
            distributed.barrier()
