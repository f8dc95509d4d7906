"""The file that is written for a Hugging Face model, on a tiny random one of each family."""

import json

import pytest

from kernels.subjects import model_files
from tests.test_calls import ran

LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT, IMAGES = LAYERS | {"vocab_size": 100}, LAYERS | {"image_size": 16, "patch_size": 8}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
BOTH_HALVES = {
    f"{half}_{name}": 2 for half in ("encoder", "decoder") for name in ("layers", "attention_heads", "ffn_dim")
}
SPEECH = BOTH_HALVES | {"d_model": 16, "vocab_size": 100, "pad_token_id": 0, "max_source_positions": 60}
ROPE = {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
QWEN_IMAGES = {"depth": 1, "embed_dim": 16, "hidden_size": 16, "num_heads": 2, "out_hidden_size": 16}
FAMILIES = {
    "BertForMaskedLM": (TEXT, "input_ids"),
    "LlamaForCausalLM": (DECODER, "input_ids"),
    "T5ForConditionalGeneration": (
        {"d_model": 16, "d_ff": 16, "num_layers": 1, "vocab_size": 100},
        "input_ids decoder_input_ids",
    ),
    "ViTForImageClassification": (IMAGES, "pixel_values"),
    "ResNetModel": ({"hidden_sizes": [8], "depths": [1], "num_channels": 1}, "pixel_values"),
    "YolosForObjectDetection": (IMAGES | {"image_size": [16, 32]}, "pixel_values"),
    "VideoMAEModel": (IMAGES | {"num_frames": 2}, "pixel_values"),
    "Wav2Vec2Model": (LAYERS | {"conv_dim": [4] * 7}, "input_values"),
    "Wav2Vec2BertModel": (LAYERS, "input_features"),
    "ASTModel": (LAYERS | {"max_length": 32, "num_mel_bins": 32}, "input_values"),
    "WhisperForConditionalGeneration": (SPEECH, "input_features decoder_input_ids"),
    "Speech2TextModel": (SPEECH | {"conv_channels": 8}, "input_features decoder_input_ids"),
    "CLIPModel": ({"text_config": TEXT, "vision_config": IMAGES}, "input_ids pixel_values"),
    "SiglipModel": (
        {"text_config": TEXT | {"max_position_embeddings": 16}, "vision_config": IMAGES},
        "input_ids pixel_values",
    ),
    "Gemma3ForConditionalGeneration": (
        {"text_config": DECODER, "vision_config": IMAGES, "mm_tokens_per_image": 4},
        "input_ids",
    ),
    "Qwen2VLForConditionalGeneration": ({"text_config": DECODER | ROPE, "vision_config": QWEN_IMAGES}, "input_ids"),
    "Qwen2_5_VLForConditionalGeneration": ({"text_config": DECODER | ROPE, "vision_config": QWEN_IMAGES}, "input_ids"),
}
PROGRAM = """
import json, sys, torch, transformers
found = {}
for kind, (settings, source) in json.load(open("families.json")).items():
    try:
        made = getattr(transformers, kind)
        made(made.config_class(**settings)).save_pretrained(kind)
        exec(source, names := {})
        with torch.no_grad():
            inputs = names["get_inputs"]()
            assert names["Model"]()(**inputs)
        found[kind] = " ".join(inputs)
    except Exception as error:
        found[kind] = repr(error)
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def inputs_by_family(tmp_path_factory):
    """In one process of its own, since transformers would import our `kernels` for its own."""
    folder = tmp_path_factory.mktemp("families")
    given = {kind: (settings, model_files.from_hub(kind).source) for kind, (settings, _) in FAMILIES.items()}
    (folder / "families.json").write_text(json.dumps(given), encoding="utf-8")
    return json.loads(ran(PROGRAM, folder).splitlines()[-1])


@pytest.mark.parametrize("kind", FAMILIES)
def test_the_file_gives_a_model_the_inputs_that_it_takes(kind, inputs_by_family):
    assert inputs_by_family[kind] == FAMILIES[kind][1]
