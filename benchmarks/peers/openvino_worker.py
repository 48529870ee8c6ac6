"""OpenVINO GenAI in its own environment: a line of JSON in, a line of tokens out."""

import json
import sys

import numpy as np
import openvino
import openvino_genai as genai

folder, weights = sys.argv[1:]
scheduler = genai.SchedulerConfig()
scheduler.enable_prefix_caching, scheduler.cache_size = True, 3
scheduler.max_num_batched_tokens, scheduler.max_num_seqs = 1024, 64
exact = {"KV_CACHE_PRECISION": "f32", "INFERENCE_PRECISION_HINT": "f32"}
options = exact if weights == "fp32" else {}
pipeline = genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", options)

for job in map(json.loads, sys.stdin):
    config = genai.GenerationConfig(max_new_tokens=job["limit"], stop_token_ids=set(job["eos"]))
    if job["grammar"]:
        config.structured_output_config = genai.StructuredOutputConfig(grammar=job["grammar"])
    prompts = [openvino.Tensor(np.array([prompt], np.int64)) for prompt in job["prompts"]]
    results = pipeline.generate(prompts, [config] * len(prompts))
    print(json.dumps([result.m_generation_ids[0] for result in results]), flush=True)
