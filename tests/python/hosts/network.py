"""The all-to-all libraries, for one rank whose peers send it nothing and return zeros.

Each call has the signature of the real library's, so an argument that the library lacks fails here too.
"""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import torch

import reference
from hosts.environment import DEVICE

MAX_BLOCK_ROWS = 64


class Place:
    """Where this process is among the expert-parallel ranks."""

    rank, ranks = 0, 1


class Group:
    """An engine's process group. The other ranks have no tokens, and add nothing to a sum."""

    def __init__(self, rank=0, ranks=1, manager=None):
        self.rank = self.rank_in_group = rank
        self.world_size, self.device = ranks, DEVICE
        self.device_group = SimpleNamespace(rank=lambda: rank, size=lambda: ranks)
        self.device_communicator = SimpleNamespace(all2all_manager=manager)

    def all_reduce(self, input_):
        return input_

    def dispatch(self, hidden_states, topk_weights, topk_ids, is_sequence_parallel=False, extra_tensors=None):
        assert extra_tensors is None
        return hidden_states, topk_weights, topk_ids

    def allocate_combine_input(self, shape, dtype, device, is_sequence_parallel=False):
        return None

    def combine_into_output(self, hidden_states, output, is_sequence_parallel=False):
        return output.copy_(hidden_states)


def local_ids(ids, experts):
    local = experts // Place.ranks
    return torch.where((ids >= 0) & (ids // local == Place.rank), ids % local, -1)


def in_groups(x, powers_of_two):
    """E4M3 rows, and a scale for each 128 values."""
    values = x.float().unflatten(-1, (-1, 128))
    scale = values.abs().amax(-1).clamp(min=1e-4) / 448
    scale = scale.log2().ceil().exp2() if powers_of_two else scale
    return (values / scale[..., None]).to(torch.float8_e4m3fn).view(x.shape), scale


def by_columns(scale, as_exponents):
    """DeepEP's and DeepGEMM's form of the scales. Exponents go four to a word."""
    if as_exponents:
        exponents = (scale.view(torch.int32) >> 23).byte()
        scale = torch.nn.functional.pad(exponents, (0, -scale.shape[-1] % 4)).view(torch.int32)
    return scale.mT.contiguous().mT


def _rows(x, chosen):
    return tuple(part[chosen] for part in x) if isinstance(x, tuple) else x[chosen]


def _summed(rows, tokens, count):
    return rows.new_zeros(count, rows.shape[1], dtype=torch.float32).index_add_(0, tokens, rows.float())


class Event:
    event = None

    def current_stream_wait(self):
        pass


class Config:
    def get_nvl_buffer_size_hint(self, hidden_bytes, num_ranks):
        return 0

    get_rdma_buffer_size_hint = get_nvl_buffer_size_hint


class _Blocks:
    """The low-latency mode. Rows beyond an expert's count hold NaNs."""

    def _to_blocks(self, x, topk_idx, most, experts, use_fp8, round_scale=False, use_ue8m0=False):
        assert len(x) <= most
        assert round_scale or not use_ue8m0
        ids, local = local_ids(topk_idx, experts), torch.arange(experts // Place.ranks, device=x.device)
        chosen = (ids == local[:, None, None]).any(-1)
        rows, blocks = chosen.cumsum(1) - 1, x.new_full((len(local), MAX_BLOCK_ROWS, x.shape[1]), torch.nan)
        owners, tokens = chosen.nonzero().T
        blocks[owners, rows[chosen]] = x[tokens]
        if use_fp8:
            codes, scale = in_groups(blocks, round_scale)
            blocks = codes, by_columns(scale, use_ue8m0)
        return blocks, chosen.sum(1).int(), (rows, experts), Event(), lambda: None

    def _from_blocks(self, x, topk_idx, topk_weights, handle, out):
        assert x.dim() == 3
        assert x.is_contiguous()
        ids = local_ids(topk_idx, handle[1])
        routes = x[ids, handle[0][ids, torch.arange(len(ids), device=x.device)[:, None]]]
        sums = torch.where(ids[..., None] < 0, 0, routes * topk_weights[..., None]).sum(1).to(x.dtype)
        return sums if out is None else out.copy_(sums), Event(), lambda: None


# fmt: off
class DeepEp(_Blocks):
    num_sms = 20

    def __init__(self, group, num_nvl_bytes=0, num_rdma_bytes=0, low_latency_mode=False, num_qps_per_rank=24,
                 allow_nvlink_for_low_latency_mode=True, allow_mnnvl=False, use_fabric=None,
                 explicitly_destroy=False, enable_shrink=False, comm=None):
        self.low_latency_mode, self.group_size = low_latency_mode, Place.ranks

    capture = staticmethod(Event)
    get_dispatch_config = get_combine_config = staticmethod(lambda num_ranks: Config())

    @staticmethod
    def get_low_latency_rdma_size_hint(num_max_dispatch_tokens_per_rank, hidden, num_ranks, num_experts):
        return 0

    def clean_low_latency_buffer(self, num_max_dispatch_tokens_per_rank, hidden, num_experts):
        pass

    def get_dispatch_layout(self, topk_idx, num_experts, previous_event=None, async_finish=False,
                            allocate_on_comm_stream=False):
        counts = torch.bincount(topk_idx[topk_idx >= 0], minlength=num_experts)
        return None, None, counts, (local_ids(topk_idx, num_experts) >= 0).any(1), Event()

    def dispatch(self, x, handle=None, num_tokens_per_rank=None, num_tokens_per_rdma_rank=None,
                 is_token_in_rank=None, num_tokens_per_expert=None, topk_idx=None, topk_weights=None,
                 expert_alignment=1, num_worst_tokens=0, config=None, previous_event=None, async_finish=False,
                 allocate_on_comm_stream=False):
        (tokens,) = is_token_in_rank.nonzero().T
        ids = local_ids(topk_idx, len(num_tokens_per_expert))[tokens]
        counts = num_tokens_per_expert.view(Place.ranks, -1)[Place.rank].tolist()
        weights = torch.where(ids < 0, 0, topk_weights[tokens])
        return _rows(x, tokens), ids, weights, counts, (tokens, len(topk_idx)), Event()

    def combine(self, x, handle, topk_weights=None, bias=None, config=None, previous_event=None,
                async_finish=False, allocate_on_comm_stream=False):
        return _summed(x, *handle).to(x.dtype), None, Event()

    def low_latency_dispatch(self, x, topk_idx, num_max_dispatch_tokens_per_rank, num_experts,
                             cumulative_local_expert_recv_stats=None, dispatch_wait_recv_cost_stats=None,
                             use_fp8=True, round_scale=False, use_ue8m0=False, async_finish=False,
                             return_recv_hook=False):
        most = num_max_dispatch_tokens_per_rank
        return self._to_blocks(x, topk_idx, most, num_experts, use_fp8, round_scale, use_ue8m0)

    def low_latency_combine(self, x, topk_idx, topk_weights, handle, use_logfmt=False, zero_copy=False,
                            async_finish=False, return_recv_hook=False, out=None,
                            combine_wait_recv_cost_stats=None):
        return self._from_blocks(x, topk_idx, topk_weights, handle, out)


class Nixl(_Blocks):
    dispatch, combine = DeepEp.low_latency_dispatch, DeepEp.low_latency_combine


class Mooncake(_Blocks):
    def dispatch(self, x, topk_idx, num_max_dispatch_tokens_per_rank, num_experts, use_fp8=True,
                 async_finish=False, return_recv_hook=False):
        return self._to_blocks(x, topk_idx, num_max_dispatch_tokens_per_rank, num_experts, use_fp8)

    def combine(self, x, topk_idx, topk_weights, handle, zero_copy=False, async_finish=False,
                return_recv_hook=False, out=None):
        return self._from_blocks(x, topk_idx, topk_weights, handle, out)


class DeepEpV2:
    """The rows that it pads with hold NaNs, and ids that look valid."""

    def __init__(self, num_max_tokens_per_rank):
        self.num_max_tokens_per_rank = num_max_tokens_per_rank

    def dispatch(self, x, topk_idx=None, topk_weights=None, cumulative_local_expert_recv_stats=None,
                 num_experts=None, num_max_tokens_per_rank=None, expert_alignment=None, num_sms=0, num_qps=0,
                 previous_event=None, previous_event_before_epilogue=None, async_with_compute_stream=False,
                 allocate_on_comm_stream=False, handle=None, do_handle_copy=True, do_cpu_sync=None,
                 do_expand=False, do_zero_padding=False, use_tma_aligned_col_major_sf=False):
        ids, weights = local_ids(topk_idx, num_experts), topk_weights
        if do_expand:  # a row for each route, in the order of the experts
            _, order, offsets = reference.sort_routes(ids, num_experts // Place.ranks)
            routes = order[: offsets[-1]]
            tokens, weights, ids = routes // ids.shape[1], weights.flatten()[routes], None
            handle = SimpleNamespace(psum_num_recv_tokens_per_expert=offsets[1:], expert_alignment=1)
        else:
            (tokens,) = (ids >= 0).any(1).nonzero().T
            weights, ids = weights[tokens], _padded(ids[tokens], 0)
            handle = SimpleNamespace(psum_num_recv_tokens_per_scaleup_rank=tokens.new_tensor([len(tokens)]))
        handle.source = tokens, len(x)
        return _padded(x[tokens], torch.nan), ids, _padded(weights, torch.nan), handle, Event()

    def combine(self, x, handle, topk_weights=None, bias=None, num_sms=0, num_qps=0, previous_event=None,
                previous_event_before_epilogue=None, async_with_compute_stream=False,
                allocate_on_comm_stream=False):
        return _summed(x[: len(handle.source[0])], *handle.source).to(x.dtype), None, Event()


class FlashInfer:
    """The rows that it pads with hold NaNs, and an id that no expert has."""

    def __init__(self, num_experts):
        self.params = SimpleNamespace(num_experts=num_experts)

    def dispatch(self, hidden_states, topk_ids, topk_weights=None, *, hidden_states_scale=None,
                 runtime_max_tokens_per_rank=None, eplb_local_stats=None):
        self.rows = _padded(hidden_states, torch.nan)
        self.tokens = len(hidden_states)
        ids, weights = _padded(topk_ids, self.params.num_experts), _padded(topk_weights, torch.nan)
        return SimpleNamespace(hidden_states=self.rows, hidden_states_scale=hidden_states_scale, topk_ids=ids,
                               topk_weights=weights)

    def get_combine_input_buffer(self, dtype):
        return torch.empty_like(self.rows, dtype=dtype)

    def combine(self, expert_output, *, output=None):
        return output.copy_(expert_output[: self.tokens])
# fmt: on


def _padded(rows, value):
    return torch.cat([rows, rows.new_full((5, *rows.shape[1:]), value)])


def install():
    """Must come before an engine looks for the libraries."""
    deep_ep = {"Buffer": DeepEp, "Config": Config, "EventOverlap": Event, "ElasticBuffer": DeepEpV2}
    deep_ep["EPHandle"] = SimpleNamespace
    for name, members in {"deep_ep": deep_ep, "nixl_ep": {"Buffer": Nixl}}.items():
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(members, __spec__=ModuleSpec(name, None))
