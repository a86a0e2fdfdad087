name: trnlab

on:
  pull_request:
  push:
    branches: [main, master]

permissions:
  contents: read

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
          key: trnlab-${{ hashFiles('./requirements-trnlab.txt') }}-${{ github.sha }}
          restore-keys: trnlab-${{ hashFiles('./requirements-trnlab.txt') }}-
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
          key: trnlab-${{ hashFiles('./requirements-trnlab.txt') }}-${{ github.sha }}
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: simulate
          path: |
            ./mlruns
            ./results.jsonl
            ./junit.xml
