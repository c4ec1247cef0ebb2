# `make docs` builds the manual. It must build and display with no network: no web fonts, no CDN, no Mermaid.
site_name: rayshift
site_description: Ray and Ray Serve on Kubernetes from one Helm chart, with no operator and no CRD
site_dir: build/site
use_directory_urls: false  # so that the pages also open as files

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.integrate]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Light}

extra_css: [extra.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

nav:
  - Overview: index.md
  - quickstart.md
  - install.md
  - release-notes.md
  - Concepts:
      - concepts/generations.md
      - concepts/rollout.md
      - concepts/strategies.md
      - concepts/promise.md
      - concepts/kuberay.md
  - Guides:
      - guides/gpus.md
      - guides/llm.md
      - guides/hosts.md
      - guides/haproxy.md
      - guides/batch.md
      - guides/queues.md
      - guides/suspending.md
      - guides/swapping.md
      - guides/judging.md
      - guides/canary.md
      - guides/extensions.md
      - guides/balancers.md
      - guides/istio.md
      - guides/ray-client.md
      - guides/ray-jobs.md
      - guides/platform.md
      - guides/gitops.md
      - guides/job-mode.md
      - guides/migrating.md
      - guides/post-rendering.md
  - Operations:
      - operations/troubleshooting.md
      - operations/faults.md
      - operations/head-failure.md
      - operations/nodes.md
      - operations/monitoring.md
      - operations/security.md
  - Reference:
      - reference/values.md
      - reference/command-line.md
      - reference/objects.md
      - reference/environments.md
      - reference/versions.md
      - reference/benchmark.md
      - reference/test-results.md
      - reference/architecture.md
      - reference/development.md
