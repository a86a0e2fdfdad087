#!/bin/bash
# The runner calls this before each job. A fork's pull request can name this runner in a workflow of its own,
# so only events that need write access to the repository are let in.
set -eu

case ${GITHUB_EVENT_NAME-} in
push | schedule | workflow_dispatch)
    touch "$HOME/.job-admitted"
    ;;
*)
    echo "This runner takes no jobs from '${GITHUB_EVENT_NAME-}' events." >&2
    kill -KILL "$PPID" # the job's own worker; after a mere failure, steps marked always() would still run
    exit 1
    ;;
esac
