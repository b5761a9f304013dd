"""Creates the optimizer, the learning-rate scheduler and the mixed-precision context."""

import math
from collections import defaultdict
from functools import partial

import torch
from timm.optim import muon
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from surg_seg_ros.networks.encoders import Encoder, TransformerEncoder
from surg_seg_ros.training.recipe import Schedule

WARMUP_FRACTION = 0.03


def create_optimizer(module: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Backbones get `encoder_rate`, and only kernels get weight decay.

    Muon leaves a transformer to AdamW, because orthogonalizing its matrices is slow on a CPU.
    """
    encoder_by_parameter = {
        parameter: encoder
        for encoder in module.modules()
        if isinstance(encoder, Encoder)
        for parameter in encoder.backbone.parameters()
    }
    parameters_by_setting = defaultdict(list)
    for parameter in module.parameters():
        if parameter.requires_grad:
            encoder = encoder_by_parameter.get(parameter)
            rate = schedule.learning_rate * (schedule.encoder_rate if encoder else 1.0)
            weight_decay = schedule.weight_decay if parameter.ndim > 1 else 0.0
            uses_adamw = isinstance(encoder, TransformerEncoder)
            parameters_by_setting[rate, weight_decay, uses_adamw].append(parameter)
    groups = [
        {"params": parameters, "lr": rate, "weight_decay": weight_decay, "use_fallback": uses_adamw}
        for (rate, weight_decay, uses_adamw), parameters in parameters_by_setting.items()
    ]
    if schedule.optimizer == "Muon":  # PyTorch's own rejects convolution kernels
        # timm has no option for the precision, and emulated bf16 takes a quarter of a step.
        device = next(module.parameters()).device
        dtype = torch.bfloat16 if _has_native_bf16(device) else torch.float32
        muon.zeropower_via_newtonschulz = partial(muon.zeropower_via_newtonschulz, dtype=dtype)
        return muon.Muon(
            groups,
            momentum=0.9,
            nesterov=True,
            betas=(0.9, 0.98),
            ns_coefficients="original",
            normalize_spatial=False,
        )
    return getattr(torch.optim, schedule.optimizer)(groups)


def create_scheduler(optimizer: torch.optim.Optimizer, schedule: Schedule) -> LambdaLR:
    def compute_factor(completed_steps: int) -> float:
        if not schedule.cosine:
            return 1.0
        progress = (completed_steps + 1) / (schedule.steps + 1)
        return min(progress / WARMUP_FRACTION, (1 + math.cos(math.pi * progress)) / 2)

    return LambdaLR(optimizer, compute_factor)


def create_autocast(device: torch.device) -> torch.autocast:
    """Use bf16 where the processor has it. Emulated, it is many times slower than fp32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=_has_native_bf16(device))


def _has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16", False))


class Fp32Conv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(x.to(self.weight.dtype)).to(x.dtype)


def exclude_slow_convolutions_from_autocast(model: nn.Module) -> None:
    """On a CPU, bf16 makes a wide or strided depthwise kernel's gradient up to 100 times slower."""
    for layer in model.modules():
        if type(layer) is not nn.Conv2d or layer.groups == 1:
            continue
        if layer.kernel_size[0] > 3 or layer.stride[0] > 1:
            layer.__class__ = Fp32Conv2d
