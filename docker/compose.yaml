# See docs/runner.md.
name: ticketproof

x-hardened: &hardened
  user: "${HOST_UID:?set it to the output of id -u}:${HOST_GID:?set it to the output of id -g}"
  read_only: true
  tmpfs: ["/tmp:exec,size=2g,mode=1777"] # tests run programs that they write
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  networks: [inside]
  deploy:
    resources:
      limits: &limits
        cpus: ${CPUS:-4}
        memory: ${MEMORY:-12g}
        pids: 1024

x-gpu: &gpu
  resources:
    limits: *limits
    reservations:
      devices:
        - driver: nvidia
          device_ids: ["${GPU:-0}"]
          capabilities: [gpu]

x-python: &python
  <<: *hardened
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    HF_HUB_OFFLINE: "1"
    OMP_NUM_THREADS: ${CPUS:-4} # torch counts the host's cores, not the container's share

services:
  acquire: # the only one with a way out, so it sees no tickets
    <<: *python
    networks: [outside]
    environment: {}
    volumes: ["../models:/app/models"]
    command: [ticketproof, fetch]

  tests:
    <<: *python
    volumes: ["..:/app:ro"]
    command: [pytest, -m, not gpu]

  gpu:
    <<: *python
    deploy: *gpu
    volumes: ["..:/app:ro", "../reports:/app/reports"]
    command: [pytest, -m, gpu, --ticket-device=cuda, --ticket-require-baseline]

  server:
    <<: *hardened
    deploy: *gpu
    image: ghcr.io/ggml-org/llama.cpp:server-cuda-b10236@sha256:fd68d13013141833e8214ecad6e1fbefb532db6a00b980cdecfe33603dbf2675
    volumes: ["../models:/models:ro"]
    environment: # as for `--server llama.cpp`
      HOME: /tmp
      LLAMA_ARG_CACHE_RAM: "0"
      LLAMA_ARG_CTX_SIZE: "8192"
      LLAMA_ARG_ENDPOINT_SLOTS: "0"
      LLAMA_ARG_JINJA: "1"
      LLAMA_ARG_REASONING: "off"
      LLAMA_ARG_UI: "0"
    command:
      - --model
      - /models/${GGUF:-models--Qwen--Qwen2.5-7B-Instruct-GGUF/snapshots/bb5d59e06d9551d752d08b292a50eb208b07ab1f/qwen2.5-7b-instruct-q4_k_m-00001-of-00002.gguf}
      - --host
      - 0.0.0.0
      - --port
      - "8080"
      - --parallel
      - "1"
      - --no-context-shift
      - --offline

networks:
  inside:
    internal: true
  outside: {}
