# Sweeps on the trn2 runner. No pull request may ever trigger this. See infra/pipelines/README.md.
name: device

on:
  push:
    branches: [main]
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      keyword:
        description: Only case ids that contain this
        type: string
      full:
        description: Add the large shapes
        type: boolean
  workflow_call:
    inputs:
      sdk:
        type: string
        required: true

permissions:
  contents: read

jobs:
  # Beside the sweeps and not before them: with a job already queued, a running instance does not go idle.
  wake:
    if: vars.TRN2_INSTANCE
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      id-token: write
    steps:
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.TRN2_ROLE }}
          aws-region: ${{ vars.TRN2_REGION }}
      - name: Start the instance
        env:
          INSTANCE: ${{ vars.TRN2_INSTANCE }}
        run: |
          # An instance that is powering off still counts as running for a while, so one success proves nothing.
          in_a_row=0
          for _ in {1..40}; do
            if aws ec2 start-instances --instance-ids "$INSTANCE" --output text; then
              ((++in_a_row < 6)) || exit 0
            else
              in_a_row=0
            fi
            sleep 30
          done
          echo "::error::The instance did not start, so the sweeps stay queued. Has its Capacity Block ended?"
          exit 1

  sweep:
    if: vars.TRN2_INSTANCE
    runs-on: [self-hosted, trn2]
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        lnc: [1, 2]
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # torch without gigabytes of CUDA
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install nox
        run: |
          python3 -m venv "$RUNNER_TEMP/nox"
          "$RUNNER_TEMP/nox/bin/pip" install --quiet nox
          echo "$RUNNER_TEMP/nox/bin" >>"$GITHUB_PATH"
      - name: Sweep
        env:
          MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
          MLFLOW_TRACKING_USERNAME: ${{ secrets.MLFLOW_TRACKING_USERNAME }}
          MLFLOW_TRACKING_PASSWORD: ${{ secrets.MLFLOW_TRACKING_PASSWORD }}
          LNC: ${{ matrix.lnc }}
          SDK: ${{ inputs.sdk || 'pinned' }}
          KEYWORD: ${{ inputs.keyword }}
          FULL: ${{ (inputs.full || github.event_name == 'schedule') && 'yes' || '' }}
        run: |
          # With no server, history is kept on the runner's disk, outside the folder that each checkout clears.
          export MLFLOW_TRACKING_URI=${MLFLOW_TRACKING_URI:-$HOME/mlruns}
          exec nox -s device -- --lnc "$LNC" --sdk "$SDK" -k "$KEYWORD" ${FULL:+--full} --results results.jsonl --junit junit.xml
      - uses: actions/upload-artifact@v6
        if: always() # also after a cancelled sweep: mlruns holds whatever did not reach the server
        with:
          name: device-lnc${{ matrix.lnc }}
          path: |
            mlruns
            results.jsonl
            junit.xml
