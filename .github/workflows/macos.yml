name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      runner:
        description: The label of an Apple silicon runner, such as a self-hosted Mac
        default: macos-15

permissions:
  contents: read

jobs:
  real-mps:
    # Hosted runners are virtual machines, on which GitHub does not support MPS. On macos-14 the device
    # claims to exist and cannot allocate; macos-15 is the image on which it is reported to work.
    runs-on: ${{ inputs.runner || 'macos-15' }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: "3.12"
      - name: Describe the machine
        run: uv run --extra dev mpsrepro doctor
      - name: Check what only a Mac can show
        if: ${{ !cancelled() }}
        run: uv run --extra dev pytest -m real_mps -rs
