"""vLLM's process groups for one rank, over the libraries of network.py. Its own dispatchers use them."""

import enum
import sys
from types import ModuleType

from hosts import network
from hosts.network import Group


def _manager(backend):
    from vllm.distributed.device_communicators import all2all

    class OneSided(all2all.FlashInferNVLinkOneSidedManager):
        def initialize(
            self,
            max_num_tokens,
            top_k,
            num_experts,
            hidden_size,
            dispatch_format=None,
            extra_payload_bytes_per_token=0,
        ):
            self.buffer = network.FlashInfer(num_experts)

        def get_communication(self):
            return self.buffer

    class TwoSided(all2all.FlashInferNVLinkTwoSidedManager):
        def get_communication(self, max_num_tokens, top_k, num_experts, hidden_size):
            return network.FlashInfer(num_experts)

    class OfHandles:
        def get_handle(self, kwargs):
            if backend == "deepep_v2":
                return network.DeepEpV2(kwargs["num_max_tokens_per_rank"])
            return {"nixl_ep": network.Nixl(), "mooncake_ep": network.Mooncake()}.get(
                backend, network.DeepEp(None)
            )

    is_flashinfer = backend.startswith("flashinfer")
    return object.__new__((OneSided if "one_sided" in backend else TwoSided) if is_flashinfer else OfHandles)


def join(rank, ranks, dp_size, backend):
    """Makes this process that expert-parallel rank."""
    from vllm.distributed import parallel_state

    network.Place.rank, network.Place.ranks = rank, ranks
    manager = _manager(backend)
    vars(manager).update(rank=rank, world_size=ranks, max_num_ep_ranks=ranks, dp_world_size=dp_size)
    parallel_state._EP, parallel_state._DP = Group(rank, ranks, manager), Group(rank % dp_size, dp_size)
    parallel_state._TP, parallel_state._PP, parallel_state._PCP = Group(), Group(), Group()


def install():
    """Must come before vLLM's layers are imported."""
    from vllm.utils import import_utils

    network.install()
    import_utils.has_deep_ep_v2 = import_utils.has_mooncake_ep = import_utils.has_nixl_ep = lambda: True
    formats = sys.modules["flashinfer.fused_moe"] = ModuleType("flashinfer.fused_moe")
    formats.QuantFormat = enum.Enum("QuantFormat", "BF16 FP16")
