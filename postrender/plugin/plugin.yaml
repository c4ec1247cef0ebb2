apiVersion: v1
type: postrenderer/v1
name: rayshift
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: sh
      args: ["${HELM_PLUGIN_DIR}/run.sh"]
