self-hosted-runner:
  labels: [trn2]
