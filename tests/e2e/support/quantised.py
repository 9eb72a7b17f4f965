"""Quantised forms of a checkpoint, each with the float32 checkpoint that it stands for."""

import json
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import torch
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.entrypoints.convert.converters.autoawq import AutoAWQConverter
from compressed_tensors.quantization import QuantizationArgs, QuantizationConfig, QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from compressed_tensors.utils.match import match_name
from safetensors.torch import load_file, save_file

FP8 = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}


@dataclass
class Export:
    folder: Path
    dequantised: Path
    flags: list = field(default_factory=list)
    biases: dict = field(default_factory=dict)  # by module: those that the architecture lacks

    def add_biases(self, model):
        for name, bias in self.biases.items():
            model.get_submodule(name).register_forward_hook(lambda _, __, out, bias=bias: out + bias.to(out.dtype))


def read_tensors(folder):
    return {name: tensor for path in folder.glob("*.safetensors") for name, tensor in load_file(path).items()}


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def write_shards(folder, tensors, stem="model", shards=1):
    """Deals the tensors out in turn, so that a weight and its scale lie in different shards."""
    folder.mkdir(parents=True, exist_ok=True)
    files = [f"{stem}-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    files = files if shards > 1 else [f"{stem}.safetensors"]
    places = {name: files[i % shards] for i, name in enumerate(tensors)}
    for file in files:
        held = {name: tensors[name].contiguous().clone() for name in tensors if places[name] == file}
        save_file(held, folder / file, metadata={"format": "pt"})
    if shards > 1:
        (folder / f"{stem}.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def copy_with(source, folder, tensors, **options):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors*"))
    write_shards(folder, tensors, **options)
    return folder


def quantise(source, parent, method, config=None, edit=None, **options):
    """`method` takes a projection's name and weight, and gives its tensors and what they stand for, or None."""
    stored, dequantised = {}, read_tensors(source)
    for name, tensor in dict(dequantised).items():
        module = name.removesuffix(".weight")
        made = method(module, tensor.float()) if re.search(r"_proj(_with_mqa)?$", module) else None
        if made is None:
            stored[name] = tensor
        else:
            stored |= {f"{module}.{leaf}": value for leaf, value in made[0].items()}
            dequantised[name] = made[1].float()
    if edit:
        edit(stored)
    export = Export(
        copy_with(source, parent / "model", stored, **options), copy_with(source, parent / "plain", dequantised)
    )
    if config:
        edit_json(export.folder / "config.json", quantization_config=config)
    return export


def per_block(weight, rows, columns, reduce):
    return torch.stack(
        [torch.stack([reduce(block) for block in band.split(columns, 1)]) for band in weight.split(rows)]
    )


def round_blocks(weight, dtype, powers_of_two=False):
    """DeepSeek's blocks of 128 by 128, which are partial at the edges."""
    scales = per_block(weight, 128, 128, lambda block: block.abs().max()) / (127 if dtype == torch.int8 else 448)
    scales = scales.log2().ceil().exp2() if powers_of_two else scales
    spread = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[: weight.shape[0], : weight.shape[1]]
    codes = ((weight / spread).round() if dtype == torch.int8 else weight / spread).to(dtype)
    return codes, scales, codes.float() * spread


def fp8_block(source, parent, scale_type=None):
    def method(_, weight):
        codes, scales, plain = round_blocks(weight, torch.float8_e4m3fn, powers_of_two=scale_type is not None)
        return {"weight": codes, "weight_scale_inv": scales.to(scale_type or torch.float32)}, plain

    return quantise(source, parent, method, FP8, shards=3)


def block_int8(source, parent):
    def method(_, weight):
        codes, scales, plain = round_blocks(weight, torch.int8)
        return {"weight": codes, "weight_scale_inv": scales}, plain

    return quantise(source, parent, method, {"quant_method": "blockwise_int8", "weight_block_size": [128, 128]})


def round_rows(weight, symmetric=True):
    low, high = weight.amin(1, keepdim=True), weight.amax(1, keepdim=True)
    scales = torch.maximum(-low, high) / 127 if symmetric else (high - low) / 255
    offsets = torch.zeros_like(scales) if symmetric else (-low / scales).round() - 128
    codes = (weight / scales + offsets).round().clamp(-128, 127)
    return codes.to(torch.int8), scales, offsets, (codes - offsets) * scales


def channel_int8(source, parent):
    def method(_, weight):
        codes, scales, _, plain = round_rows(weight)
        return {"weight": codes, "weight_scale": scales}, plain

    return quantise(source, parent, method)


def scheme(target, format, inputs=None, **weights):
    return QuantizationScheme(
        targets=[target], format=format, weights=QuantizationArgs(**weights), input_activations=inputs
    )


def decompress(tensors, scheme):
    compressor = BaseCompressor.get_value_from_registry(scheme.format)
    return compressor.decompress(tensors | {"weight_scale": tensors["weight_scale"].float()}, scheme)["weight"]


def compressed_tensors(source, parent, schemes, ignore=()):
    """Compressed and decompressed by the library. The first scheme that names a module applies."""

    def method(module, weight):
        if any(match_name(module, entry) for entry in ignore):
            return None
        chosen = next(each for each in schemes if each.targets == ["Linear"] or match_name(module, each.targets[0]))
        args = chosen.weights
        if args.strategy == "tensor":
            low, high = weight.min(), weight.max()
        elif args.strategy == "block":
            low, high = (per_block(weight, *args.block_structure, reduce) for reduce in (torch.min, torch.max))
        else:
            low, high = weight.unflatten(1, (-1, args.group_size or weight.shape[1])).aminmax(dim=-1)
        scales, zeros = calculate_qparams(low.bfloat16(), high.bfloat16(), args)
        state = {"weight": weight, "weight_scale": scales, "weight_zero_point": zeros}
        if chosen.input_activations:
            state["input_scale"] = torch.tensor([0.03])
        stored = BaseCompressor.get_value_from_registry(chosen.format).compress(state, chosen)
        return stored, decompress(stored, chosen)

    config = QuantizationConfig(
        config_groups={f"group_{i}": each for i, each in enumerate(schemes)},
        ignore=["lm_head", *ignore],
        format="mixed-precision",
        quantization_status="compressed",
    )
    return quantise(source, parent, method, config.model_dump(mode="json"), shards=2)


def compressed_fp8(source, parent):
    fp8 = {"format": "float-quantized", "type": "float", "num_bits": 8}
    schemes = [
        scheme("re:.*self_attn", strategy="channel", **fp8),
        scheme(r"re:.*\.experts", strategy="block", block_structure=[128, 128], **fp8),
        scheme("Linear", inputs=QuantizationArgs(type="float", strategy="tensor"), strategy="tensor", **fp8),
    ]
    return compressed_tensors(source, parent, schemes)


def compressed_rows(source, parent):
    """With a scale per row, which allows odd widths."""
    schemes = [
        scheme("re:.*o_proj", "pack-quantized", num_bits=4, strategy="channel", symmetric=False),
        scheme("re:.*shared_experts", "pack-quantized", num_bits=8, strategy="channel", symmetric=False),
        scheme(r"re:.*\.0\.mlp", "int-quantized", strategy="channel", symmetric=False),
        scheme("Linear", "int-quantized", inputs=QuantizationArgs(strategy="tensor"), strategy="channel"),
    ]
    return compressed_tensors(source, parent, schemes)


def compressed_int4(source, parent):
    """Experts as Kimi's are, and zero points in the attention."""
    schemes = [
        scheme("re:.*self_attn", "pack-quantized", num_bits=4, group_size=64, symmetric=False),
        scheme("Linear", "pack-quantized", num_bits=4, group_size=32),
    ]
    return compressed_tensors(source, parent, schemes, ["re:.*shared_experts.*", r"re:.*mlp\.(gate|up|down)_proj.*"])


def awq(source, parent):
    """Packed here, and unpacked by compressed-tensors' converter."""
    group = 64

    def pack(nibbles):
        words = nibbles.long().unflatten(1, (-1, 8))[..., [0, 2, 4, 6, 1, 3, 5, 7]] << torch.arange(0, 32, 4)
        return words.sum(-1).to(torch.int32)

    def method(module, weight):
        if "kv_a_proj" in module and ".1." in module:
            return None
        groups = weight.T.unflatten(0, (-1, group))
        low, high = groups.aminmax(dim=1, keepdim=True)
        scales = ((high - low) / 15).half()
        zeros = (-low / scales).round().clamp(0, 15)
        codes = (groups / scales + zeros).round().clamp(0, 15).flatten(0, 1)
        stored = {"qweight": pack(codes), "qzeros": pack(zeros[:, 0]), "scales": scales[:, 0]}
        converted = AutoAWQConverter(group_size=group).process({f"m.{leaf}": value for leaf, value in stored.items()})
        like = scheme("Linear", "pack-quantized", num_bits=4, group_size=group, symmetric=False)
        return stored, decompress({name[2:]: value for name, value in converted.items()}, like)

    config = {"quant_method": "awq", "bits": 4, "group_size": group, "version": "GEMM", "zero_point": True}
    return quantise(source, parent, method, config | {"modules_to_not_convert": ["1.self_attn.kv_a_proj_with_mqa"]})


def modelslim(source, parent, older=False):
    """Static attention and dynamic MLPs, with the biases that smoothing outliers leaves.

    The older form is a float16 model's: other file names, I64 scales, each norm stored twice, and biases that are only
    in quant_bias. Its MLPs also have offsets.
    """
    generator = torch.Generator().manual_seed(2)
    own_biases = {name: tensor.float() for name, tensor in read_tensors(source).items() if name.endswith("_proj.bias")}
    added, labels = {}, {}

    def new_bias(module, size):
        added[module] = 0.3 * torch.randn(size, generator=generator)
        return added[module]

    def method(module, weight):
        if "kv_b_proj" in module:
            return None
        static = "self_attn" in module
        codes, scales, offsets, plain = round_rows(weight, symmetric=static or not older)
        bias = own_biases.get(f"{module}.bias")
        if bias is None and re.search(r"\.0\.(mlp|self_attn\.(q_a|o)_proj)", module):
            bias = new_bias(module, len(weight))
        stored = {"weight": codes}
        if static:
            input_scale, input_offset = torch.tensor([0.004]), torch.tensor([-23.0])
            deq_scale = (input_scale * scales)[:, 0]
            steps = (0 if bias is None else bias / deq_scale) - codes.float().sum(1) * input_offset
            stored |= {"input_scale": input_scale, "input_offset": input_offset, "quant_bias": steps.round().int()}
            stored["deq_scale"] = deq_scale.view(torch.int32).long() if older else deq_scale
        else:
            stored |= {"weight_scale": scales, "weight_offset": offsets}
        labels.update({f"{module}.{leaf}": "W8A8" if static else "W8A8_DYNAMIC" for leaf in stored})
        return stored | ({} if bias is None or (static and older) else {"bias": bias}), plain

    def edit(stored):
        for name in own_biases if older else ():
            del stored[name]
        for module in [name.removesuffix(".weight") for name in stored if name.endswith("norm.weight")]:
            stored[f"{module}.bias"] = new_bias(module, len(stored[f"{module}.weight"]))
            for leaf in ("weight", "bias") if older else ():
                stored[f"{module}.module.{leaf}"] = stored[f"{module}.{leaf}"]
                labels[f"{module}.module.{leaf}"] = "W8A8"
        labels.update({name: "FLOAT" for name in stored if name not in labels})

    files = {"stem": "quant_model_weight_w8a8"} if older else {"stem": "quant_model_weights", "shards": 2}
    export = quantise(source, parent, method, edit=edit, **files)
    labels |= {"model_quant_type": "W8A8"} | ({} if older else {"version": "1.0.0", "group_size": 0, "metadata": {}})
    (export.folder / f"quant_model_description{'_w8a8' if older else ''}.json").write_text(json.dumps(labels))
    export.biases = added
    return export
