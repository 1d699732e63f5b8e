from .architectures import (
    ARCHITECTURES,
    BaselineSettings,
    D2MLPSettings,
    NmODESettings,
    PromptableSettings,
    RefinerSettings,
)
from .baselines import base_decoder, base_encoder
from .build import EncoderDecoder, Segmenter, build_network
from .d2mlp import D2MLP, DynamicDecomposedMixer, MixerBlock, SpatialMixer
from .encoders import timm_encoder
from .nmode import NmODEDecoder, euler_step, heun_step, multistep_step
from .promptable import Promptable
from .refiner import Refiner

__all__ = [
    "ARCHITECTURES",
    "D2MLP",
    "BaselineSettings",
    "D2MLPSettings",
    "DynamicDecomposedMixer",
    "EncoderDecoder",
    "MixerBlock",
    "NmODEDecoder",
    "NmODESettings",
    "Promptable",
    "PromptableSettings",
    "Refiner",
    "RefinerSettings",
    "Segmenter",
    "SpatialMixer",
    "base_decoder",
    "base_encoder",
    "build_network",
    "euler_step",
    "heun_step",
    "multistep_step",
    "timm_encoder",
]
