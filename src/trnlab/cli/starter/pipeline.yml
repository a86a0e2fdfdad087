name: trnlab

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  simulate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      # The baseline is run beside the change, so no tracking server is needed. To keep history and acceptances,
      # set the repository variable MLFLOW_TRACKING_URI and the two secrets.
      BASELINE: origin/${{ github.base_ref || github.event.repository.default_branch }}
      MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
      MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
      MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install nox
      - run: nox -s simulate -- --baseline "$BASELINE" --results results.jsonl --junit junit.xml
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: trnlab
          path: |
            mlruns
            results.jsonl
            junit.xml
