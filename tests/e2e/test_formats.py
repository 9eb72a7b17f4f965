"""Quantised safetensors and KTransformers folders, against their dequantised weights under transformers."""

import functools
import json
import shutil

import pytest
import torch
from support import ktransformers, mtp, quantised
from support.checkpoints import COMMON, make_checkpoint
from support.gguf_files import Conversion, Type
from support.hub import MockHub, isolated_environment
from support.parity import faults, trace
from support.quantised import Export, copy_with, edit_json, read_tensors, write_shards
from support.server import Server, plan, refusal

# Widths that divide into groups and tiles.
EVEN = {
    "hidden_size": 128,
    "intermediate_size": 192,
    "moe_intermediate_size": 256,
    "n_routed_experts": 8,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "q_lora_rank": 64,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 16,
    "v_head_dim": 16,
}
# KTransformers starts a second block of columns at 3584.
WIDE = {"hidden_size": 3712, "moe_intermediate_size": 256, "num_experts": 3, "num_hidden_layers": 1}
SOURCES = {
    "odd": ("deepseek_v3", {}),
    "even": ("deepseek_v3", EVEN),
    "even-float32": ("deepseek_v3", EVEN | {"dtype": "float32"}),
    "another": ("deepseek_v3", EVEN | {"seed": 1}),
    "qwen2": ("qwen2", {"dtype": "float16"}),
    "wide": ("qwen3_moe", WIDE | {"mlp_only_layers": []}),
}


def converted(write, **options):
    return lambda source, parent: ktransformers.convert(write(source, parent), parent, **options)


def unquantised(source, _):
    return Export(source, source)


# What each is made from, how, and the arithmetic whose error default flags are allowed.
FORMATS = {
    "fp8-block": ("odd", quantised.fp8_block, "bfloat16"),
    "compressed-fp8": ("odd", quantised.compressed_fp8, "bfloat16"),
    "compressed-rows": ("odd", quantised.compressed_rows, "int8"),
    "compressed-int4": ("even", quantised.compressed_int4, "int8"),
    "channel-int8": ("odd", quantised.channel_int8, "int8"),
    "block-int8": ("odd", quantised.block_int8, "int8"),
    "modelslim": ("odd", quantised.modelslim, "int8"),
    "modelslim-older": ("qwen2", functools.partial(quantised.modelslim, older=True), "int8"),
    "awq": ("even", quantised.awq, "int8"),
    "amxint8": ("even", converted(quantised.modelslim, bits=8, parts=4), "int8"),
    "amxint4-unmerged": ("wide", converted(unquantised, bits=4, parts=2, merged=False), "int8"),
}
SMALL = ["--chunked-prefill-size", 170, "--max-total-tokens", 512, "--skip-tokenizer-init"]
EXPERT = "model.layers.1.mlp.experts.0.up_proj"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    @functools.cache
    def make(name):
        architecture, changes = SOURCES[name]
        return make_checkpoint(tmp_path_factory.mktemp(name), architecture, **changes)

    return make


@pytest.fixture(scope="module")
def export(source, tmp_path_factory):
    return functools.cache(lambda name: FORMATS[name][1](source(FORMATS[name][0]), tmp_path_factory.mktemp(name)))


def faults_of(export, arithmetic, *flags):
    with Server(export.folder, *SMALL, *export.flags, *flags) as server:
        found = trace(server, COMMON["vocab_size"])
    return faults(found, export.dequantised, arithmetic, adjust=export.add_biases)


def few_logprobs(model, *flags, **options):
    with Server(model, *SMALL, *flags, **options) as server:
        reply = server.generate(
            input_ids=list(range(40)), sampling_params={"max_new_tokens": 0}, return_logprob=True, logprob_start_len=0
        )
    return [entry[0] for entry in reply["meta_info"]["input_token_logprobs"][1:]]


def notes(model, *flags):
    report = plan(model, *flags)
    assert report["ok"], report["problems"]
    return " ".join(report["notes"])


def config_only(source, folder):
    return shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors*"))


@pytest.mark.parametrize("name", FORMATS)
def test_float32_gives_the_numbers_of_the_dequantised_weights(export, name):
    assert faults_of(export(name), "float32", "--dtype", "float32") == []


@pytest.mark.parametrize("name", FORMATS)
def test_default_flags_match_the_dequantised_weights(export, name):
    assert faults_of(export(name), FORMATS[name][2]) == []


def test_fp8_can_be_requantised_as_it_loads(export):
    flags = ["--quantization", "w8a8_int8"]
    assert "fp8" not in {kind["layout"] for kind in plan(export("fp8-block").folder, *flags)["host"]["weights"]}
    assert faults_of(export("fp8-block"), "int8", *flags) == []


def test_the_reference_backend_adds_the_same_biases(export):
    flags = [export("modelslim").folder, "--dtype", "float32"]
    assert few_logprobs(*flags, "--device", "reference") == pytest.approx(few_logprobs(*flags), abs=1e-3)


def test_fp8_scales_may_be_of_any_float_type(source, tmp_path):
    types = [torch.float32, torch.bfloat16, torch.float8_e8m0fnu]
    folders = [quantised.fp8_block(source("odd"), tmp_path / str(each), each).folder for each in types]
    first, *others = (few_logprobs(folder) for folder in folders)
    assert others == [first, first]


@pytest.mark.parametrize("name", [name for name in FORMATS if name not in ("channel-int8", "modelslim-older")])
def test_the_configs_alone_size_the_matrices_as_the_files_do(export, name, tmp_path):
    def matrices(*arguments):
        return [kind for kind in plan(*arguments, *export(name).flags)["host"]["weights"] if kind["kind"] != "biases"]

    folder = export(name).folder
    assert matrices(config_only(folder, tmp_path / "model")) == matrices(folder)
    assert matrices(folder, "--load-format", "dummy") == matrices(folder)


def test_the_checkpoint_wins_over_the_quantization_flag(export, source):
    assert notes(export("fp8-block").folder, "--quantization", "fp8") == ""
    assert notes(export("modelslim").folder, "--quantization", "modelslim") == ""
    assert "is fp8" in notes(export("fp8-block").folder, "--quantization", "awq")
    assert "--quantization fp8 is without effect" in notes(source("odd"), "--quantization", "fp8")


def compressed(format="pack-quantized", **weights):
    group = {"targets": ["Linear"], "weights": {"num_bits": 4, "group_size": 32} | weights}
    return {"quant_method": "compressed-tensors", "format": format, "config_groups": {"group_0": group}}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"quant_method": "gptq", "bits": 4}, "gptq"),
        ({"quant_method": "awq", "version": "gemv"}, "gemv"),
        (compressed("nvfp4-pack-quantized"), "nvfp4"),
        (compressed(num_bits=3), "3-bit"),
        (compressed(actorder="group"), "g_idx"),
        (compressed() | {"ignore": ["re:("]}, "regex that is not valid"),
        (compressed() | {"ignore": ["re:(.*.*)*(.*.*)*[!?]"]}, "regex that takes too long"),
        (quantised.FP8 | {"weight_block_size": [0, 128]}, "weight_block_size"),
        ({f"{EXPERT}.weight": "W4A8_DYNAMIC"}, f"W4A8_DYNAMIC ({EXPERT}.weight)"),
    ],
)
def test_other_formats_are_refused_by_name_from_the_config(source, tmp_path, config, words):
    folder = config_only(source("odd"), tmp_path / "model")
    edit_json(folder / "config.json", quantization_config=config)
    assert words in plan(folder)["problems"][0]["message"]


def spoilt(export, folder, changes):
    """A copy in which each of EXPERT's tensors in `changes` is replaced, or removed if it is None."""
    tensors = read_tensors(export.folder) | {f"{EXPERT}.{leaf}": value for leaf, value in changes.items()}
    return copy_with(export.folder, folder, {name: value for name, value in tensors.items() if value is not None})


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("fp8-block", {"weight_scale_inv": None}, "has no weight_scale"),
        ("fp8-block", {"weight_scale_inv": torch.ones(2, 1)}, "fits no block"),
        ("fp8-block", {"weight_scale_inv": torch.ones(1, 2, dtype=torch.int32)}, "stored as I32"),
        ("fp8-block", {"weight": torch.zeros(37, 150).to(torch.float8_e5m2)}, "F8_E5M2"),
        ("fp8-block", {"weight": torch.zeros(37).to(torch.float8_e4m3fn)}, "not that of a matrix"),
        ("fp8-block", {"weight_scale_2": torch.ones(1)}, "NVFP4"),
        ("compressed-int4", {"weight_g_idx": torch.zeros(128, dtype=torch.int32)}, "activation order"),
        ("compressed-int4", {"weight_zero_point": torch.zeros(1, 1, dtype=torch.int32)}, "calls for [32, 4]"),
        ("compressed-int4", {"weight": torch.zeros(256, 128)}, "in two forms"),
        ("awq", {"g_idx": torch.zeros(128, dtype=torch.int32)}, "GPTQ"),
        ("awq", {"scales": torch.ones(1, 256)}, "calls for [2, 256]"),
        ("modelslim", {"bias": torch.ones(37)}, "no use for"),
    ],
)
def test_a_tensor_that_does_not_fit_its_format_is_named(export, tmp_path, name, changes, words):
    message = refusal(spoilt(export(name), tmp_path / "model", changes))
    assert EXPERT in message
    assert words in message


@pytest.mark.parametrize(
    "changes",
    [
        {"weight_scale_inv": torch.tensor([[1, torch.inf]])},
        {"weight": torch.full((37, 150), torch.nan).to(torch.float8_e4m3fn)},
    ],
)
def test_a_number_that_is_not_finite_stops_the_load(export, tmp_path, changes):
    with pytest.raises(AssertionError, match=f"(?s)status 2.*{EXPERT}.* not finite"):
        few_logprobs(spoilt(export("fp8-block"), tmp_path / "model", changes))


@pytest.mark.parametrize("name", ["modelslim", "modelslim-older"])
def test_an_msmodelslim_export_downloads(export, tmp_path, name):
    folder = export(name).folder
    with MockHub(folder) as hub:
        env = isolated_environment(hub, tmp_path)
        assert few_logprobs(hub.model, env=env) == few_logprobs(folder)
        hub.seen.clear()
        assert plan(hub.model, *SMALL, env=env)["ok"]
        assert hub.seen == []


def test_the_tests_pack_experts_as_ktransformers_does():
    """Two places in the output of its own packers."""
    place = (torch.tensor(100), torch.tensor(4000), 1024, 7168)
    assert [ktransformers.byte_offset(*place, bits) for bits in (8, 4)] == [815632, 408080]


@pytest.mark.parametrize(("bits", "parts", "pools"), [(8, 1, 2), (8, 2, 3), (4, 1, 2)])
def test_experts_of_any_split_run_at_any_pool_count(source, tmp_path, bits, parts, pools):
    experts = ktransformers.convert(unquantised(source("even"), None), tmp_path, bits, parts)
    flags = ["--dtype", "float32", "--kt-cpuinfer", pools, "--kt-threadpool-count", pools]
    expected = few_logprobs(experts.dequantised, "--dtype", "float32")
    assert few_logprobs(experts.folder, *experts.flags, *flags) == pytest.approx(expected, abs=1e-3)


def test_the_files_win_over_kt_method(export, source):
    experts = export("amxint8")
    assert notes(experts.folder, "--kt-amx-weight-path", experts.flags[1], "--kt-method", "AMXINT8") == ""
    assert "are AMXINT8" in notes(experts.folder, *experts.flags, "--kt-method", "AMXINT4")
    assert "--kt-method" in notes(source("even"), "--kt-method", "AMXINT4")


@pytest.mark.parametrize("method", ["RAWINT4", "LLAMAFILE"])
def test_experts_may_come_from_a_whole_checkpoint(export, source, tmp_path, method):
    if method == "RAWINT4":
        path, dequantised = export("compressed-int4").folder, export("compressed-int4").dequantised
    else:
        conversion = Conversion(source("even-float32"), tmp_path / "weights", [Type.Q4_0])
        path, dequantised = conversion.write(tmp_path / "model.gguf"), conversion.folder
    experts = {name: tensor for name, tensor in read_tensors(dequantised).items() if ".experts." in name}
    mixed = copy_with(source("even"), tmp_path / "mixed", read_tensors(source("even")) | experts)
    arguments = [source("even"), "--kt-weight-path", path, "--kt-method", method, "--dtype", "float32"]
    assert notes(*arguments) == ""
    assert few_logprobs(*arguments) == pytest.approx(few_logprobs(mixed, "--dtype", "float32"), abs=1e-3)


def packed_for_amd(part, bits):
    _, scales, plain = ktransformers.pack(part, bits)
    codes = (plain / scales[:, None]).round().to(torch.int8)
    return codes.unflatten(1, (-1, 4)).transpose(0, 1).flatten(), scales, plain


def test_experts_that_are_not_the_models_are_refused(export, source, tmp_path):
    even, flags = source("even"), export("amxint8").flags
    tuned = {name: tensor * (1 + 0.05 * torch.randn(tensor.shape)) for name, tensor in read_tensors(even).items()}
    amd = ktransformers.convert(unquantised(even, None), tmp_path, 8, 2, packer=packed_for_amd)
    assert "another model" in refusal(source("another"), *flags)
    assert "another model" in refusal(copy_with(even, tmp_path / "tuned", tuned), *flags)
    assert "AMD" in refusal(even, *amd.flags)
    assert "lacks the expert" in refusal(source("wide"), *flags)
    assert "does not exist" in refusal(even, "--kt-weight-path", tmp_path / "absent")
    assert "no routed experts" in refusal(even, "--kt-weight-path", source("qwen2"))
    shutil.copy(even / "config.json", amd.flags[1])
    assert "give that folder as --kt-weight-path" in refusal(amd.flags[1], "--skip-tokenizer-init")


@pytest.mark.parametrize(
    ("name", "pattern", "damage", "words"),
    [
        ("amxint8", "*2-of*", lambda path: path.unlink(), "{} is missing"),
        ("amxint8", "*2-of*", lambda path: path.write_bytes(path.read_bytes()[:-1]), "{} is truncated"),
        ("amxint8", "*2-of*", lambda path: path.write_text("version https://git-lfs.github"), "{} is a Git LFS"),
        ("amxint4-unmerged", "*/*1/*up_2*quant*", lambda path: path.write_bytes(b"0"), "{} is damaged"),
        ("amxint4-unmerged", "*/*1/*up_2*quant*", lambda path: path.unlink(), "blk.0.ffn_up_exps.2.numa.1.weight"),
        ("amxint4-unmerged", "*/_numa_1", shutil.rmtree, "has shape"),
    ],
)
def test_an_incomplete_folder_of_experts_is_refused(export, tmp_path, name, pattern, damage, words):
    folder = shutil.copytree(export(name).flags[1], tmp_path / "experts")
    (path,) = folder.glob(pattern)
    damage(path)
    assert words.format(path) in refusal(export(name).folder, "--kt-weight-path", folder)


def test_a_description_may_be_inlined_in_the_config(export, tmp_path):
    folder = shutil.copytree(export("modelslim").folder, tmp_path / "model")
    description = folder / "quant_model_description.json"
    edit_json(folder / "config.json", quantization_config=json.loads(description.read_text()))
    description.unlink()
    assert few_logprobs(folder) == few_logprobs(export("modelslim").folder)


def test_an_mtp_layer_that_was_appended_unquantised_drafts(tmp_path):
    whole = mtp.make_mtp_checkpoint(tmp_path / "whole")
    folder = quantised.modelslim(mtp.without_layer(whole, shutil.copytree(whole, tmp_path / "main")), tmp_path).folder
    drafting = ["--speculative-algorithm", "NEXTN"]
    assert "MTP" in notes(folder, *drafting)

    layer = {name: tensor for name, tensor in read_tensors(whole).items() if name.startswith(mtp.LAYER)}
    write_shards(folder, layer, stem="mtp-1")
    assert plan(folder, *drafting)["speculation"]["drafter"] == "MTP"

    def output(*flags):
        with Server(folder, *SMALL, "--enable-deterministic-inference", *flags) as server:
            return server.generate(input_ids=[5, 6, 7], sampling_params={"max_new_tokens": 16})["output_ids"]

    assert output(*drafting) == output()


def test_kimis_four_bit_experts_are_sized_from_its_config(shared_data):
    weights = plan(shared_data / "configs" / "Kimi-K2.5")["host"]["weights"]
    quantised_kinds = {kind["kind"]: kind["bytes"] for kind in weights if "float" not in kind["layout"]}
    assert quantised_kinds == {"experts": 60 * 384 * 3 * 7168 * 2048 * 4.5 / 8}
