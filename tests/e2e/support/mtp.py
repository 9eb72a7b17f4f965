"""Tiny checkpoints with an MTP layer, and what transformers makes of them."""

import json

import torch
from safetensors.torch import load_file, save_file
from support.checkpoints import COMMON, make_checkpoint
from transformers import AutoModelForCausalLM
from transformers.modeling_layers import MtpModel

LAYERS = COMMON["num_hidden_layers"]
LAYER = f"model.layers.{LAYERS}."


def write(folder, tensors, config):
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def read(folder):
    return load_file(folder / "model.safetensors"), json.loads((folder / "config.json").read_text())


def make_mtp_checkpoint(folder, architecture="deepseek_v3", **overrides):
    """In float32. The MTP layer is one more ordinary layer and the tensors around it."""
    tensors, config = read(make_checkpoint(folder, architecture, "float32", num_hidden_layers=LAYERS + 1, **overrides))
    width = config["hidden_size"]
    generator = torch.Generator().manual_seed(1)
    norms = ("enorm", "hnorm", "shared_head.norm")
    around = {name: 1 + 0.3 * torch.randn(width, generator=generator) for name in norms}
    around["eh_proj"] = torch.randn(width, 2 * width, generator=generator) / (2 * width) ** 0.5
    around["embed_tokens"] = tensors["model.embed_tokens.weight"].clone()
    around["shared_head.head"] = tensors["lm_head.weight"].clone()
    tensors |= {f"{LAYER}{name}.weight": tensor for name, tensor in around.items()}
    for key in {"layer_types", "mlp_layer_types"} & config.keys():
        config[key], config[f"mtp_{key}"] = config[key][:LAYERS], config[key][LAYERS:]
    config |= {"num_hidden_layers": LAYERS, "num_nextn_predict_layers": 1, "num_mtp_layers": 1}
    return write(folder, tensors, config)


def without_layer(source, folder):
    """The config still announces it."""
    tensors, config = read(source)
    return write(folder, {name: tensor for name, tensor in tensors.items() if not name.startswith(LAYER)}, config)


def export_layer(source, folder):
    """The layer alone, as SGLang's export script leaves it."""
    tensors, config = read(source)
    copies = ("embed_tokens", "shared_head.head")
    layer = {
        name.replace(LAYER, "model.layers.0."): tensor
        for name, tensor in tensors.items()
        if name.startswith(LAYER) and not any(copy in name for copy in copies)
    }
    return write(folder, layer, config | {"num_hidden_layers": 1, "architectures": ["DeepseekV3ForCausalLMNextN"]})


def causal_mask(_, embeddings, *__):
    rows = embeddings.shape[1]
    return {"attention_mask": torch.ones(1, 1, rows, rows, dtype=torch.bool).tril()}


class TransformersMtp:
    def __init__(self, folder):
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, experts_implementation="eager")
        # transformers finds the layer by this pattern, which it fixes to the real model's 61.
        self._model._keys_to_ignore_on_load_unexpected = [rf"model\.layers\.{LAYERS}.*"]
        self._mtp = MtpModel.from_pretrained(self._model).eval()
        if self._model.config.model_type == "deepseek_v32":
            # transformers' MTP module has no name for the mask of a sparse layer.
            self._mtp.create_masks_for_mtp_layer = causal_mask
        self._mtp.layers[0].register_forward_hook(lambda _, __, states: setattr(self, "_states", states))

    @torch.no_grad()
    def states(self, tokens):
        return self._model.model(torch.tensor([tokens])).last_hidden_state[0]

    @torch.no_grad()
    def step(self, states, next_tokens):
        """The logits after the last row, and the state that a further step starts from."""
        ids = torch.tensor([next_tokens])
        positions = torch.arange(1, ids.shape[1] + 1)[None]
        _, logits, _ = self._mtp(ids, states[None], torch.ones_like(ids), positions, None)
        return logits[0, -1], self._states[0, -1:]
