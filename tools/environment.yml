# The formatters and linters behind ./run lint.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - clang-tools=22
  - clang-22  # the compiler headers that clang-tidy needs
  - ruff
  - mypy
  - shellcheck
