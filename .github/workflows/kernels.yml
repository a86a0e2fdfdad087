# What needs no device, on GitHub's own runners. See infra/pipelines/README.md.
name: kernels

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: kernels-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

env:
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # torch without gigabytes of CUDA

jobs:
  simulate:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install nox
      - name: Restore the default branch's history
        uses: actions/cache/restore@v5
        with:
          path: ./mlruns
          key: trnlab-${{ hashFiles('./constraints.txt') }}-${{ github.sha }}
          restore-keys: trnlab-${{ hashFiles('./constraints.txt') }}-
      - name: Simulate
        env:
          # No server is needed. To keep every run, set this variable and the two secrets in the repository.
          # A fork's pull request gets no secrets, and so uses no server.
          MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_PASSWORD && vars.MLFLOW_TRACKING_URI || '' }}
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
          BEFORE: ${{ github.event.before }}
        run: |
          baseline='' trim=''
          if [[ $GITHUB_EVENT_NAME == pull_request ]]; then
            baseline=$(git rev-parse HEAD^1) # the checkout is the pull request, merged into this commit
          elif [[ -z $MLFLOW_TRACKING_URI ]]; then
            trim=yes
            [[ -f mlruns/mlflow.db ]] || baseline=$(git rev-parse --verify --quiet "$BEFORE^{commit}") ||
              echo "::warning::No earlier commit to compare with"
          fi
          # The change that brings trnlab in has nothing to be compared with.
          [[ -z $baseline ]] || git grep --quiet trnlab "$baseline" -- pyproject.toml || baseline=''
          # A cancelled job signals only this shell, so nox takes its place.
          exec nox -s simulate -- ${baseline:+--baseline "$baseline"} ${trim:+--trim-store} \
            --results results.jsonl --junit junit.xml
      - name: Keep the default branch's history
        if: ${{ !cancelled() && github.event_name == 'push' }}
        uses: actions/cache/save@v5
        with:
          path: ./mlruns
          key: trnlab-${{ hashFiles('./constraints.txt') }}-${{ github.sha }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: simulate
          path: |
            ./mlruns
            ./results.jsonl
            ./junit.xml

  # A kernel compiles or it does not, so this needs neither a baseline nor a secret.
  compile:
    runs-on: ubuntu-26.04 # the system for which AWS documents native PyTorch, which compiles models
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        lnc: [1, 2]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install nox
      - name: Install the SDK's system libraries
        # PyTorch's backend links to the runtime library, even where it only compiles. No driver is needed.
        env:
          NEURON_APT: https://apt.repos.neuron.amazonaws.com
        run: |
          curl -fsSL "$NEURON_APT/GPG-PUB-KEY-AMAZON-AWS-NEURON.PUB" | sudo tee /etc/apt/keyrings/neuron.asc >/dev/null
          echo "deb [signed-by=/etc/apt/keyrings/neuron.asc] $NEURON_APT resolute main" |
            sudo tee /etc/apt/sources.list.d/neuron.list
          sudo apt-get update -qq
          sudo apt-get install -qq --no-install-recommends libarchive13t64 'aws-neuronx-runtime-lib=2.35.33.0*'
      # Each NEFF is keyed by all that it depends on, so any earlier cache is safe to start from.
      - uses: actions/cache/restore@v5
        with:
          path: ~/.cache/trnlab/neff
          key: neff-lnc${{ matrix.lnc }}-${{ github.sha }}
          restore-keys: neff-lnc${{ matrix.lnc }}-
      - name: Compile
        env:
          LNC: ${{ matrix.lnc }}
        run: exec nox -s device -- --compile-only --lnc "$LNC" --results results.jsonl --junit junit.xml
      - name: Keep what compiled, even if a kernel was refused
        if: always()
        uses: actions/cache/save@v5
        with:
          path: ~/.cache/trnlab/neff
          key: neff-lnc${{ matrix.lnc }}-${{ github.sha }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: compile-lnc${{ matrix.lnc }}
          path: |
            mlruns
            results.jsonl
            junit.xml
