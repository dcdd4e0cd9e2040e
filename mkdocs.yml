site_name: oodflow
strict: true
theme: readthedocs
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start and terms: index.md
  - Guides: [guides/inspect-parts.md, guides/guard-a-model.md, guides/watch-a-camera.md]
  - Using it: [cli.md, inputs.md, acceptance.md, web-page.md, cameras.md, screening.md, own-models.md, export.md]
  - Running a service: [operations.md, monitoring.md, history.md, webhooks.md, client.md, inference-protocol.md]
  - Reference: [reference/commands.md, reference/python.md, api.md, storage.md]
  - How well it works: [method.md, benchmarks.md, speed.md, paper.md, pcf.md]
  - The project: [changelog.md, development.md]
