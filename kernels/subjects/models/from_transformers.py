import inspect

import torch
import transformers

batch_size = 1
tokens = 64

_NAME = "MODEL_NAME"
_config = transformers.AutoConfig.from_pretrained(_NAME, trust_remote_code=False)
_kind = getattr(transformers, (_config.architectures or [""])[0], None) or transformers.MODEL_MAPPING[type(_config)]


def Model() -> torch.nn.Module:
    return _kind.from_pretrained(_NAME, trust_remote_code=False)


def _text(config: transformers.PretrainedConfig) -> torch.Tensor:
    # From the middle of the vocabulary, since the tokens that stand for images and the like lie at its ends.
    size, longest = config.vocab_size, getattr(config, "max_position_embeddings", None) or tokens
    return torch.randint(size // 4, size // 2, (batch_size, min(tokens, longest)))


def _images() -> torch.Tensor:
    config = getattr(_config, "vision_config", None) or getattr(_config, "encoder", None) or _config
    size = getattr(config, "image_size", None) or 224
    frames = [config.num_frames] if getattr(config, "num_frames", None) else []
    sides = [size, size] if isinstance(size, int) else size
    return torch.randn(batch_size, *frames, getattr(config, "num_channels", 3), *sides)


def _sound() -> torch.Tensor:
    config = getattr(_config, "audio_config", None) or _config
    if hasattr(config, "feature_projection_input_dim"):  # Wav2Vec2-BERT
        return torch.randn(batch_size, 100, config.feature_projection_input_dim)
    if hasattr(config, "input_feat_per_channel"):  # Speech2Text
        return torch.randn(batch_size, 100, config.input_feat_per_channel * config.input_channels)
    if hasattr(config, "spec_size"):  # CLAP
        return torch.randn(batch_size, 1, config.spec_size, config.num_mel_bins)
    if hasattr(config, "max_source_positions") and hasattr(config, "num_mel_bins"):  # Whisper
        return torch.randn(batch_size, config.num_mel_bins, 2 * config.max_source_positions)
    if hasattr(config, "time_stride"):  # The spectrogram transformer
        return torch.randn(batch_size, config.max_length, config.num_mel_bins)
    return torch.randn(batch_size, 16000)


def get_inputs() -> dict:
    takes, text = inspect.signature(_kind.forward).parameters, _config.get_text_config(decoder=True)
    # Two towers need both inputs. A language model that can also see or hear is given text alone.
    has_towers = hasattr(_kind, "get_text_features") and not _kind.can_generate()
    names = [name for name in takes if has_towers or name == _kind.main_input_name]
    makers = {
        "input_ids": lambda: _text(text),
        "pixel_values": _images,
        "input_features": _sound,
        "input_values": _sound,
    }
    decoder = {"decoder_input_ids": _text(text)} if _config.is_encoder_decoder and "decoder_input_ids" in takes else {}
    return {name: makers[name]() for name in names if name in makers} | decoder
