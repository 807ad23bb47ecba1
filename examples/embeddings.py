"""Finds the sentence that answers a question, by embeddings from OpenAI's own client.

Start the server with all-MiniLM-L6-v2 (Apache 2.0):

    tensorwire serve --model minilm=hf://Xenova/all-MiniLM-L6-v2
"""

import argparse
import os

import numpy as np
from openai import OpenAI

SENTENCES = [
    "Knead the dough, and let it rise for an hour.",
    "The last train leaves the station at midnight.",
    "Water the seedlings every morning.",
    "Restart the router if the connection drops.",
]


def embed(texts: list[str]) -> np.ndarray:
    client = OpenAI(
        base_url=os.environ.get("TENSORWIRE_URL", "http://127.0.0.1:7420") + "/v1",
        api_key=os.environ.get("TENSORWIRE_TOKEN", "none"),
    )
    reply = client.embeddings.create(model="minilm", input=texts)
    return np.array([each.embedding for each in reply.data])


def main() -> None:
    parser = argparse.ArgumentParser(description="Ranks a few sentences by their meaning.")
    parser.add_argument("question", nargs="?", default="Why is my internet not working?")
    vectors = embed([parser.parse_args().question, *SENTENCES])
    # The vectors have length 1, so these are cosines.
    scores = vectors[1:] @ vectors[0]
    for at in np.argsort(-scores):
        print(f"{scores[at]:6.3f}  {SENTENCES[at]}")


if __name__ == "__main__":
    main()
