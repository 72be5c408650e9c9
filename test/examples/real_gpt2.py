"""gpt2 with the weights of distilgpt2, against the transformers package. It needs the network."""

import pytest
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from running import run


@pytest.mark.parametrize("prompt", ["The capital of France is", 'She said: "Café?"\nHe'])
def test_the_greedy_tokens_are_those_of_transformers(prompt):
    folder = snapshot_download("distilbert/distilgpt2", allow_patterns=["*.json", "*.safetensors"])
    tokenizer, model = (
        AutoTokenizer.from_pretrained(folder),
        AutoModelForCausalLM.from_pretrained(folder),
    )
    tokens = model.generate(
        **tokenizer(prompt, return_tensors="pt"), max_new_tokens=40, do_sample=False
    )
    want = tokenizer.decode(tokens[0], skip_special_tokens=True, clean_up_tokenization_spaces=False)
    assert run("gpt2", folder, prompt, "40", "1") == want + "\n"
