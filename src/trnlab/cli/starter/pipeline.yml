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
      - name: Simulate
        env:
          # No server is needed: the baseline's commit is run beside the change. To keep history and acceptances, set
          # this variable and the two secrets in the repository. A fork's pull request gets none, and uses no server.
          MLFLOW_TRACKING_URI: ${{ secrets.MLFLOW_TRACKING_PASSWORD && vars.MLFLOW_TRACKING_URI || '' }}
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
          BEFORE: ${{ github.event.before }}
        run: |
          baseline=
          if [[ $GITHUB_EVENT_NAME == pull_request ]]; then
            baseline=$(git rev-parse HEAD^1) # the checkout is the pull request, merged into this commit
          elif [[ -z $MLFLOW_TRACKING_URI ]]; then
            baseline=$(git rev-parse --verify --quiet "$BEFORE^{commit}") || echo "::warning::No earlier commit to compare with"
          fi
          nox -s simulate -- ${baseline:+--baseline "$baseline"} --results results.jsonl --junit junit.xml
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: simulate
          path: |
            mlruns
            results.jsonl
            junit.xml
