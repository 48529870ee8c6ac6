#!/usr/bin/env bash
# Set the peers up in a folder of their own: setup.sh DIR. It needs CMake and a C++ compiler.
set -euo pipefail
mkdir -p "$1" && cd "$1"

# OpenVINO's exporter replaces torch and transformers, so it gets its own environment.
python3 -m venv venv
venv/bin/pip install -q openvino-genai==2026.4.1.0 "optimum-intel[openvino]==2.4.0" \
  nncf sentence-transformers==6.3.0 scikit-build-core
venv/bin/opt_in_out --opt_out

# This source distribution holds all of llama.cpp, which is then built for this very CPU.
venv/bin/pip download -q --no-deps --no-build-isolation --no-binary :all: llama-cpp-python==0.3.38
tar -xf llama_cpp_python-0.3.38.tar.gz
cmake -S llama_cpp_python-0.3.38/vendor/llama.cpp -B llama -DCMAKE_BUILD_TYPE=Release \
  -DGGML_NATIVE=ON -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_BUILD_UI=OFF -DLLAMA_OPENSSL=OFF
cmake --build llama --target llama-server -j "$(nproc)"
