"""Compare `embed` with sentence-transformers: check_embeddings.py MODEL.gguf FOLDER."""

import sys
from pathlib import Path

from sentence_transformers import SentenceTransformer

from patchq_engine import Model, embed

LEAST_COSINE = 0.9999

texts = ["", "Größe, naïve café", "東京は日本の首都です。", "tabs\tand\nnew lines", "UPPER and lower"]
for page in sorted(Path(__file__).parents[2].glob("docs/**/*.md"))[::3]:
    texts += [paragraph for paragraph in page.read_text().split("\n\n") if paragraph.strip()]

reference, model = SentenceTransformer(sys.argv[2], device="cpu"), Model(sys.argv[1])
limit = reference.max_seq_length
found = embed(model, texts, truncate=True, max_tokens=limit)
cosines = (found * reference.encode(texts, normalize_embeddings=True)).sum(axis=1)

cut = sum(len(model.vocab.tokenize(text)) > limit for text in texts)
print(f"{len(texts)} texts, {cut} of them cut at {limit} tokens. The least cosine is {cosines.min():.6f}.")
if not cosines.min() >= LEAST_COSINE:
    sys.exit(f"error: that is under {LEAST_COSINE}, for {texts[cosines.argmin()]!r}")
