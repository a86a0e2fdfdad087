# The newest SDK, gated against the pinned one's history. A trial is never a baseline itself.
name: sdk-trial

on:
  schedule:
    - cron: "17 4 * * 0"
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

jobs:
  trial:
    uses: ./.github/workflows/device.yml
    with:
      sdk: latest
    secrets: inherit
