"""CPU tensors that claim to be on CUDA, and obey CUDA's rules about mixing devices. Their values are real.

Each storage carries its claimed device. Tensors that torch makes out of our sight carry none, and mix with anything.
It does not cover Triton's launches, FlashAttention, CUDA's own autocast lists, or graphs.
"""

import threading
from contextlib import contextmanager, nullcontext

import pytest
import torch
import torch.utils.checkpoint
from safetensors.torch import load_file
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from texbender.models import checkpoints, speedups
from texbender.training import loop

CUDA = torch.device("cuda", 0)
CPU = torch.device("cpu")
INDEXING = {"index", "index_put_", "index_put", "_index_put_impl_"}  # a CUDA tensor takes indices from the CPU
ACROSS_DEVICES = {"copy_", "_has_compatible_shallow_copy_type", "set_"}
PRODUCTS = {"mm", "bmm", "addmm", "mv", "dot"}  # which CUDA has for floating point only


def storage_of(tensor):
    with torch._C.DisableTorchFunction():
        return torch._C.TensorBase.untyped_storage(tensor)


def claim_of(tensor):
    return getattr(storage_of(tensor), "claimed_device", None) if tensor.layout == torch.strided else None


def claimed(tensor, kind):
    storage_of(tensor).claimed_device = kind
    return tensor


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def claim_new(result, kind):
    for tensor in tensors_in(result):
        if claim_of(tensor) is None and not tensor.is_meta:
            claimed(tensor, kind)


def kind_of(place):
    if isinstance(place, Tensor):
        return claim_of(place) or ("meta" if place.is_meta else "cpu")
    return str(place).partition(":")[0] if isinstance(place, str | torch.device) else None


class Gpu:
    """What happened on the fake device. A fault is raised as well as listed, since a caller might swallow it."""

    def __init__(self):
        self.faults = []
        self.operations = 0

    def refuse(self, fault):
        self.faults.append(fault)
        raise RuntimeError(f"CUDA would refuse this: {fault}")


class Rules(TorchDispatchMode):
    """Checks each operation, backward ones included."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = tensors_in(args, kwargs)
        is_on_gpu = any(claim_of(tensor) == "cuda" for tensor in inputs)
        if is_on_gpu:
            self.gpu.operations += 1
            self.check(operation.overloadpacket.__name__, args, kwargs, inputs)
        with torch._C.DisableTorchFunction():
            result = operation(*args, **kwargs)
        if is_on_gpu:
            claim_new(result, "cuda")
        return result

    def check(self, name, args, kwargs, inputs):
        if name in INDEXING:
            if claim_of(args[0]) == "cpu":
                self.gpu.refuse("a CPU tensor indexed by a CUDA one")
            inputs = tensors_in(args[2:3])
        if name not in ACROSS_DEVICES and any(claim_of(tensor) == "cpu" and tensor.ndim for tensor in inputs):
            self.gpu.refuse(f"two devices in {name}")
        if kwargs.get("generator") is not None:
            self.gpu.refuse(f"a CPU generator in {name}")
        if name in PRODUCTS and not inputs[0].is_floating_point():
            self.gpu.refuse(f"{name} of integers")


class Moves(TorchFunctionMode):
    """Turns each request for CUDA into a CPU tensor that claims it."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name in ("__get__", "__set__", "device", "_parse_to"):
            return function(*args, **kwargs)
        if name in ("numpy", "__array__") and claim_of(args[0]) == "cuda":
            self.gpu.refuse("a CUDA tensor as a NumPy array")
        wanted, args = self.destination(name, list(args), kwargs)
        inputs = tensors_in(args, kwargs)
        result = function(*args, **kwargs)
        if wanted in ("cpu", "cuda") and isinstance(result, Tensor):
            # A real move copies, so its source must keep its own claim.
            moves = (claim_of(inputs[0]) or "cpu") != wanted if inputs else name == "as_tensor"
            return claimed(result.clone() if moves or claim_of(result) not in (None, wanted) else result, wanted)
        claims = set(map(claim_of, inputs))
        if name not in ("grad", "backward") and ("cuda" in claims or claims <= {"cpu"}):
            claim_new(result, "cuda" if "cuda" in claims else "cpu")
        return result

    @staticmethod
    def destination(name, args, kwargs):
        """The kind of device that a call asks for, and its arguments with the CPU in CUDA's place."""
        wanted = "cpu" if name == "cpu" else claim_of(args[0]) if name.startswith("new_") else None
        if name == "to" and len(args) > 1:
            wanted = kind_of(args[1])
            if wanted == "cuda" and not isinstance(args[1], Tensor):
                args[1] = CPU
        if kind_of(kwargs.get("device")):
            wanted = kind_of(kwargs["device"])
            if wanted == "cuda":
                kwargs["device"] = CPU
        return wanted, args


def patch_tensors(patch):
    real_device = torch._C.TensorBase.device.__get__
    properties = {
        "device": lambda tensor: CUDA if claim_of(tensor) == "cuda" else real_device(tensor),
        "is_cuda": lambda tensor: claim_of(tensor) == "cuda",
        "is_cpu": lambda tensor: tensor.device == CPU,
    }
    for name, read in properties.items():
        patch.setattr(Tensor, name, property(read))
    from_numpy = torch.from_numpy
    patch.setattr(torch, "from_numpy", lambda array: claimed(from_numpy(array), "cpu"))


def patch_driver(patch, capability, free_bytes):
    answers = {
        "get_device_capability": capability,
        "get_device_name": "Fake GPU",
        "mem_get_info": (free_bytes, free_bytes),
        "memory_reserved": 0,
        "memory_allocated": 0,
        "set_device": None,
        "synchronize": None,
        "device_of": nullcontext(),
    }
    for name, answer in answers.items():
        patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    start_autocast = torch.autocast.__init__
    patch.setattr(torch.autocast, "__init__", lambda own, device_type, *a, **k: start_autocast(own, "cpu", *a, **k))
    patch.setattr(torch.utils.checkpoint, "_infer_device_type", lambda *_: "cpu")


def patch_libraries(patch):
    """Those that reach the GPU without torch's functions."""

    def load_onto(path, device):
        return {name: claimed(tensor.clone(), kind_of(device)) for name, tensor in load_file(path).items()}

    patch.setattr(checkpoints, "load_file", load_onto)
    accelerator = loop.Accelerator
    patch.setattr(loop, "Accelerator", lambda **options: accelerator(**options | {"cpu": True}))
    patch.setenv(speedups.VARIABLE, "none")
    patch.setattr(speedups, "triton_problem", lambda device: "the GPU is fake")


def patch_other_threads(patch, gpu):
    """Modes belong to a thread, and torch's engine leaves the function mode while it runs backwards."""
    run_thread = threading.Thread._bootstrap_inner
    run_backward = torch.autograd._engine_run_backward

    def thread_in_modes(thread):
        with Moves(gpu), Rules(gpu):
            run_thread(thread)

    def backward_in_mode(*args, **kwargs):
        with Moves(gpu):
            return run_backward(*args, **kwargs)

    patch.setattr(threading.Thread, "_bootstrap_inner", thread_in_modes)
    patch.setattr(torch.autograd, "_engine_run_backward", backward_in_mode)


@contextmanager
def fake_cuda(capability=(8, 0), free_bytes=80e9):
    """Inside, `device="cuda"` works. Yields the `Gpu`, which must by the end have been used, and without a fault."""
    gpu = Gpu()
    # Unlike CUDA's, the CPU's autocast refuses these on a mix of half types.
    with pytest.MonkeyPatch.context() as patch, torch.library._scoped_library("aten", "IMPL") as library:
        for name in ("cat", "stack", "index_copy"):
            library.impl(name, torch.library.fallthrough_kernel, "AutocastCPU")
        patch_tensors(patch)
        patch_driver(patch, capability, free_bytes)
        patch_libraries(patch)
        patch_other_threads(patch, gpu)
        with Moves(gpu), Rules(gpu):
            yield gpu
    assert gpu.operations and not gpu.faults
