import torch
import transformers

batch_size = 1
prompt_tokens = 16
new_tokens = 32

_NAME = "MODEL_NAME"
_PROMPT = "The lighthouse keeper climbed the stairs every evening, and on the night of the storm she found"
_config = transformers.AutoConfig.from_pretrained(_NAME, trust_remote_code=False)
_kind = getattr(transformers, (_config.architectures or [""])[0], transformers.AutoModelForCausalLM)
if not getattr(_kind, "can_generate", lambda: True)() or getattr(_kind, "main_input_name", "input_ids") != "input_ids":
    raise ValueError("This model does not generate text from a prompt. Choose Forward.")
_tokenizer = transformers.AutoTokenizer.from_pretrained(_NAME, trust_remote_code=False)


def Model() -> torch.nn.Module:
    return _kind.from_pretrained(_NAME, trust_remote_code=False)


def get_inputs() -> dict:
    longest = getattr(_config, "max_position_embeddings", None)
    if longest and prompt_tokens + new_tokens > longest:
        raise ValueError(f"The model takes {longest} tokens in all. Lower prompt_tokens or new_tokens.")
    # The prompt is cut to its length, or repeated.
    ids = _tokenizer(" ".join([_PROMPT] * prompt_tokens), truncation=True, max_length=prompt_tokens)["input_ids"]
    return {
        "input_ids": torch.tensor([ids] * batch_size),
        "attention_mask": torch.ones(batch_size, len(ids), dtype=torch.long),
    }


def call(model: transformers.GenerationMixin, **prompt: torch.Tensor) -> torch.Tensor:
    return model.generate(**prompt, min_new_tokens=new_tokens, max_new_tokens=new_tokens, do_sample=False)
