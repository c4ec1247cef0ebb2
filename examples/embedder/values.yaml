# A real model on CPU, with no image to build: all-MiniLM-L6-v2 streams one embedding for each line of text.
#
#   helm upgrade --install embedder charts/rayshift -f examples/embedder/values.yaml \
#     --set-file 'files.embedder\.py=examples/embedder/embedder.py' --timeout 15m
#   kubectl port-forward service/embedder-rayshift-serve 8000 &
#   printf 'A cat sleeps.\nThe kitten is napping.\n' | curl -N --data-binary @- localhost:8000/embed
#
# To roll out a second version, repeat the first command with --set 'common.env[0].value=v2'.
#
# New pods install three packages with pip, and each replica downloads the model (90 MB) from the Hugging Face Hub.
# For pods with no internet, put the packages in your image and remove runtime_env. Then add MODEL_DIR to common.env:
# a folder, in the image or on a volume, with tokenizer.json and onnx/model.onnx of Xenova/all-MiniLM-L6-v2.

image:
  tag: 2.61.0-py312  # the Python that the packages below are pinned for

common:
  env:
    # Every answer carries it, so a client can tell which version made a stored vector.
    - name: VERSION
      value: v1
    # ONNX Runtime otherwise reports its use to Microsoft.
    - name: ORT_DISABLE_TELEMETRY
      value: "1"
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 3Gi}

workerGroups:
  cpu:
    replicas: 2
    rayStartParams: {num-cpus: 1}  # one replica in each pod

serve:
  config:
    applications:
      - name: embedder
        import_path: embedder:app
        route_prefix: /embed
        runtime_env:
          pip: [huggingface-hub==2.8.0, onnxruntime==1.32.0, tokenizers==1.0.0]
        deployments:
          - name: Embedder
            num_replicas: 2
            max_ongoing_requests: 16
            # The longest stream that a stopping replica finishes.
            graceful_shutdown_timeout_s: 60
            ray_actor_options: {num_cpus: 1}
  # A new cluster gets no traffic until its model has answered.
  checks:
    - {path: /embed, method: POST, body: hello, expectBody: embedding}

rollout:
  # Time for the first pull of Ray's image, pip and the download. Helm's --timeout must be longer still.
  timeout: 14m
