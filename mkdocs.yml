site_name: comfy-test
site_description: Tests a ComfyUI custom-node pack on a clean ComfyUI
# Links name files, so the built site also opens from disk.
use_directory_urls: false
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start: [index.md, first-run.md, results.md, workflows.md, ci.md]
  - Guides: [using-the-pack.md, own-tests.md, debugging.md, releasing.md, lanes.md, simulated-gpu.md, images.md, kubernetes.md, sweeps.md, scenarios.md, from-0.4.md]
  - Reference: [cli.md, config.md, findings.md, output.md, scenario-packs.md]
  - Background: [security.md, performance.md, architecture.md]
