"""Chat with a Llama-family model, by default Hugging Face's SmolLM2-135M-Instruct (Apache 2.0).

The server reads the weights, keeps the cache and draws each token. One trace serves every length.
"""

import argparse
import sys
from collections.abc import Iterator
from itertools import takewhile

from llama.files import load
from llama.model import Llama, Sampling
from llama.text import Message, Text
from tokenizers.decoders import DecodeStream

import tensorwire as tw


class Chat:
    def __init__(self, model: Llama, text: Text) -> None:
        self.model, self.text = model, text
        self.messages: list[Message] = []
        self.cache = model.empty_cache()
        # The tokens that the cache holds.
        self.seen: list[int] = []

    def reply(self, question: str, most_tokens: int) -> Iterator[str]:
        """The answer, piece by piece."""
        self.messages.append({"role": "user", "content": question})
        prompt = self.text.prompt(self.messages)
        room = self.model.config.context - len(prompt)
        if room < 1:
            sys.exit(f"The conversation has passed the model's {self.model.config.context} tokens.")
        # A template may write earlier turns anew, so only what is unchanged is kept.
        pairs = zip(self.seen, prompt[:-1], strict=False)
        kept = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        self.cache = [(keys[:, :kept], values[:, :kept]) for keys, values in self.cache]
        self.seen, fresh, answer, stream = prompt[:kept], prompt[kept:], "", DecodeStream([], True)
        for _ in range(min(most_tokens, room)):
            token, self.cache = self.model.predict(tw.asarray(fresh), self.cache)
            self.seen += fresh
            fresh = [int(token)]
            if fresh[0] in self.text.stops:
                break
            piece = stream.step(self.text.tokenizer, fresh[0]) or ""
            answer += piece
            yield piece
        self.messages.append({"role": "assistant", "content": answer})


def questions() -> Iterator[str]:
    while True:
        try:
            yield input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", help="without one, each line of input is asked")
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a name on the hub, a folder with safetensors, or a GGUF file",
    )
    parser.add_argument("--bits", type=int, choices=[8, 4], help="quantise the weights")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    parser.add_argument(
        "--temperature", type=float, default=0.6, help="0 takes the likeliest token"
    )
    parser.add_argument("--top-k", type=int, default=40)
    parser.add_argument("--top-p", type=float, default=0.9)
    options = parser.parse_args()
    if options.temperature < 0 or options.top_k < 1 or options.top_p <= 0:
        parser.error("--top-k and --top-p must be positive, and --temperature not negative")
    try:
        config, weights, text = load(options.model)
    except (OSError, ValueError, tw.Error) as error:
        sys.exit(f"Cannot load {options.model}: {error}")
    sampling = Sampling(options.temperature, options.top_k, options.top_p)
    chat = Chat(Llama(config, weights, sampling, options.bits), text)
    del weights
    for question in [options.question] if options.question else filter(str.strip, questions()):
        for piece in chat.reply(question, options.tokens):
            print(piece, end="", flush=True)
        print()


if __name__ == "__main__":
    main()
