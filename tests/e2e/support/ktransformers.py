"""Folders of experts as KTransformers' converter writes them."""

import re

import torch
from support.quantised import Export, copy_with, read_tensors, write_shards


def byte_offset(n, k, rows, columns, bits):
    block_rows, step = (64, 64) if bits == 8 else (128, 128)
    n0, k0 = n // block_rows * block_rows, k // 3584 * 3584
    height, width = (rows - n0).clamp(max=block_rows), (columns - k0).clamp(max=3584)
    tile = (n0 * columns + k0 * height + (n - n0) // 32 * 32 * width + (k - k0) // step * step * 32) * bits // 8
    return tile + n % 32 // 16 * 1024 + k % 64 // 4 * 64 + n % 16 * 4 + k % 4


def pack(part, bits):
    """The part's bytes, its scales, and the numbers that they stand for."""
    rows, columns = part.shape
    scales = part.abs().amax(1, keepdim=True) / (127 if bits == 8 else 112)
    step = scales * (1 if bits == 8 else 16)
    codes = (part / step).round().long()
    n, k = torch.arange(rows)[:, None], torch.arange(columns)
    placed = (codes & (1 << bits) - 1) << (0 if bits == 8 else k % 128 // 64 * 4)
    packed = torch.zeros(rows * columns * bits // 8, dtype=torch.long)
    packed.index_add_(0, byte_offset(n, k, rows, columns, bits).flatten(), placed.flatten())
    return packed.to(torch.uint8).view(torch.int8), scales[:, 0], codes * step


def convert(export, parent, bits, parts, merged=True, packer=pack):
    """Converts the experts of an export, which stays as --model."""
    folder, tensors, stored = parent / "experts", read_tensors(export.dequantised), {}
    for name, weight in dict(tensors).items():
        match = re.fullmatch(r"model\.layers\.(\d+)\.mlp\.experts\.(\d+)\.(\w+)_proj\.weight", name)
        if not match:
            stored[name.replace("model.layers.", "blk.").replace("model.", "")] = weight
            continue
        layer, expert, projection = match.groups()
        axis = 1 if projection == "down" else 0
        packed = [packer(part, bits) for part in weight.bfloat16().float().chunk(parts, axis)]
        tensors[name] = torch.cat([plain for _, _, plain in packed], axis)
        for number, (codes, scales, _) in enumerate(packed):
            stem = f"blk.{layer}.ffn_{projection}_exps.{expert}.numa.{number}"
            stored |= {f"{stem}.weight": codes, f"{stem}.scale": scales}
            for kind, data in () if merged else (("quant", codes), ("scale", scales)):
                files = folder / f"_layer_{layer}" / f"_numa_{number}"
                files.mkdir(parents=True, exist_ok=True)
                data.numpy().tofile(files / f"INT{bits}_{projection}_{expert}_{data.nbytes}Byte_{kind}_.kt")
    if merged:
        write_shards(folder, stored, shards=3)
    plain = copy_with(export.dequantised, parent / "converted", tensors)
    return Export(export.folder, plain, ["--kt-weight-path", folder], export.biases)
