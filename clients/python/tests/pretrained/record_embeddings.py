"""Writes `embeddings.json`. Run it with a Python that has sentence-transformers."""

import json
from pathlib import Path

from sentence_transformers import SentenceTransformer

TEXTS = [
    "Hello",
    "Why is my internet not working?",
    "Crème brûlée, 東京 and a longer sentence or two.",
]

vectors = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(TEXTS)
starts = {
    text: [round(float(x), 7) for x in row[:8]] for text, row in zip(TEXTS, vectors, strict=True)
}
Path(__file__).with_name("embeddings.json").write_text(json.dumps(starts, indent=2) + "\n")
