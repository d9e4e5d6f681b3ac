name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      runner:
        description: The label of an Apple silicon runner, such as a self-hosted Mac, in place of the hosted images

permissions:
  contents: read

jobs:
  real-mps:
    # Hosted runners are virtual machines, on which GitHub does not support MPS. On macos-14 the device
    # claims to exist and cannot allocate, so that image is left out.
    strategy:
      fail-fast: false
      matrix:
        image: ${{ fromJSON(inputs.runner && format('["{0}"]', inputs.runner) || '["macos-15", "macos-26"]') }}
        torch: ["2.6.0", "2.13.0", latest]
    runs-on: ${{ matrix.image }}
    timeout-minutes: 60
    env:
      UV_NO_SYNC: "1" # or `uv run` would put the pinned torch back
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: "3.12"
      - name: Install
        id: install
        env:
          TORCH: ${{ matrix.torch == 'latest' && 'torch' || format('torch=={0}', matrix.torch) }}
        run: |
          uv venv --allow-existing
          uv pip install --editable ".[dev]"
          uv pip install --upgrade-package torch "$TORCH"
      - name: Describe the machine
        run: uv run mpsrepro doctor
      - name: Check what only a Mac can show
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: uv run pytest -m real_mps -rs
      - name: Watch PyTorch's own samples for its ops
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        # A finding here may be a real bug of MPS, so it is shown and does not fail the job.
        run: |
          for part in 0 1 2 3; do
            status=0
            uv run mpsrepro run --watch-once --timeout 600 tests/probe/watch/opinfo_samples.py \
              -- mps "$part/4" float32,float16 2 || status=$?
            case $status in
              0) ;;
              1) echo "::warning::Part $part has a finding: a bug of MPS, or a false alarm" ;;
              *) exit "$status" ;;
            esac
          done
