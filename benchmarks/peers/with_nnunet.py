"""nnU-Net's predictor without mirroring, on an untrained network of its usual size, as a peer for speed.py.

python benchmarks/peers/with_nnunet.py {3d,2d} INPUT OUTPUT
"""

import sys
from pathlib import Path

import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

OUTPUTS = 14
# The patch, the spacing, the number of stages and the widest of them.
CONFIGURATIONS = {"3d": ([112, 112, 128], [3, 3, 3], 5, 320), "2d": ([512, 512], [0.76, 0.76], 8, 512)}
DATASET = {
    "channel_names": {"0": "CT"},
    "labels": {"background": 0} | {f"organ {value}": value for value in range(1, OUTPUTS)},
    "file_ending": ".nii.gz",
}


def architecture(dimensions: int, stages: int, widest: int) -> dict:
    return {
        "network_class_name": "dynamic_network_architectures.architectures.unet.PlainConvUNet",
        "_kw_requires_import": ["conv_op", "norm_op", "nonlin"],
        "arch_kwargs": {
            "n_stages": stages,
            "features_per_stage": [min(32 * 2**stage, widest) for stage in range(stages)],
            "conv_op": f"torch.nn.Conv{dimensions}d",
            "kernel_sizes": [[3] * dimensions] * stages,
            "strides": [[1] * dimensions] + [[2] * dimensions] * (stages - 1),
            "n_conv_per_stage": 2,
            "n_conv_per_stage_decoder": 2,
            "norm_op": f"torch.nn.InstanceNorm{dimensions}d",
            "norm_op_kwargs": {"affine": True},
            "nonlin": "torch.nn.LeakyReLU",
            "nonlin_kwargs": {"inplace": True},
        },
    }


def plans(name: str) -> PlansManager:
    patch, spacing, stages, widest = CONFIGURATIONS[name]
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": patch,
        "spacing": spacing,
        "normalization_schemes": ["CTNormalization"],
        "use_mask_for_norm": [False],
        "architecture": architecture(len(patch), stages, widest),
    }
    for what, order in {"data": 3, "seg": 1, "probabilities": 1}.items():
        configuration[f"resampling_fn_{what}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{what}_kwargs"] = {"is_seg": what == "seg", "order": order, "order_z": 0}
    intensities = {"mean": 80, "std": 140, "percentile_00_5": -1000, "percentile_99_5": 300}
    return PlansManager(
        {
            "transpose_forward": [0, 1, 2],
            "transpose_backward": [0, 1, 2],
            "image_reader_writer": "SimpleITKIO",
            "label_manager": "LabelManager",
            "foreground_intensity_properties_per_channel": {"0": intensities},
            "configurations": {name: configuration},
        }
    )


def main(name: str, folder: str, output: str) -> None:
    manager = plans(name)
    configuration = manager.get_configuration(name)
    network = get_network_from_plans(
        configuration.network_arch_class_name,
        configuration.network_arch_init_kwargs,
        configuration.network_arch_init_kwargs_req_import,
        input_channels=1,
        output_channels=OUTPUTS,
        deep_supervision=False,
    )
    predictor = nnUNetPredictor(use_mirroring=False, device=torch.device("cpu"), allow_tqdm=False)
    predictor.manual_initialization(
        network, manager, configuration, [network.state_dict()], DATASET, "nnUNetTrainer", None
    )
    scans = sorted(Path(folder).iterdir())
    masks = [str(Path(output, str(number))) for number in range(len(scans))]
    predictor.predict_from_files_sequential([[str(scan)] for scan in scans], masks)


if __name__ == "__main__":
    main(*sys.argv[1:])
