#!/bin/sh
# MLflow behind basic authentication. Artifacts pass through it, so clients need no storage keys.
# The database's address and password come from the PG* variables, which keeps them out of logs and command lines.
set -eu
here=$(dirname "$0")

export MLFLOW_AUTH_CONFIG_PATH="$here/auth.ini"
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' AWS_EC2_METADATA_DISABLED=true
export MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false # its job runners take gigabytes, and trnlab has no use for them
export MLFLOW_ENABLE_AI_GATEWAY=false

python "$here/create_bucket.py" artifacts
exec mlflow server --app-name=basic-auth --host="$LISTEN" --port="$PORT" --workers="$WORKERS" \
    --backend-store-uri=postgresql+psycopg2:// --artifacts-destination=s3://artifacts \
    --allowed-hosts="$PUBLIC_HOST,localhost:*,127.0.0.1:*" --cors-allowed-origins="https://$PUBLIC_HOST"
