self-hosted-runner:
  labels: [trn2, ubuntu-26.04] # the second is GitHub's own, but newer than the pinned actionlint
