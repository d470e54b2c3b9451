"""Chats with a quantized model, on the GPU if there is one. Each line of input is a message."""

import argparse
import sys
from typing import Any

from transformers import AutoTokenizer, TextStreamer

import quant_opt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="a folder, or a name on the Hugging Face hub")
    parser.add_argument("--max-new-tokens", type=int, default=256, help="the longest reply")
    options = parser.parse_args()
    try:
        model: Any = quant_opt.from_pretrained(options.checkpoint, device_map="auto")
    except (quant_opt.CheckpointError, OSError) as error:
        sys.exit(str(error))
    tokenizer: Any = AutoTokenizer.from_pretrained(options.checkpoint)
    if not tokenizer.chat_template:
        sys.exit(f"{options.checkpoint}: the tokenizer has no chat template")

    messages = []
    while True:
        try:
            messages.append({"role": "user", "content": input("> ")})
        except (EOFError, KeyboardInterrupt):
            return
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        ).to(model.device)
        streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
        tokens = model.generate(**prompt, max_new_tokens=options.max_new_tokens, streamer=streamer)
        reply = tokenizer.decode(tokens[0, prompt.input_ids.shape[1] :], skip_special_tokens=True)
        messages.append({"role": "assistant", "content": reply})


if __name__ == "__main__":
    main()
