# Python for the end-to-end tests, with the outside references that judge them.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch=2.*=cpu*
  - transformers=5.17
  - tiktoken
  - jinja2
  - openai
  - httpx
  - psutil
  - pytest
  - pip
  - pip: [compressed-tensors, gguf]
