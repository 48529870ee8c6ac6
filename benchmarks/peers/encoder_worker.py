"""sentence-transformers in the peers' environment: a line of texts in, their count out."""

import json
import sys

from sentence_transformers import SentenceTransformer

name, backend = sys.argv[1:]
exact = {"ov_config": {"INFERENCE_PRECISION_HINT": "f32"}, "export": True}
options = exact if backend == "openvino" else {}
model = SentenceTransformer(name, device="cpu", backend=backend, model_kwargs=options)

for texts in map(json.loads, sys.stdin):
    print(len(model.encode(texts)), flush=True)
