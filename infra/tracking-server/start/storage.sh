#!/bin/sh
# SeaweedFS as S3 storage, on PORT and the seven ports after it. S3 asks for the AWS_* keys of the environment.
# The other parts have no authentication, so they stay on loopback.
set -eu
: "${AWS_ACCESS_KEY_ID:?}" "${AWS_SECRET_ACCESS_KEY:?}" # without them, S3 would let anyone in

cd "$DATA"
exec weed -logtostderr server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 \
    -s3 -s3.ip.bind="$LISTEN" -s3.port="$PORT" -s3.port.grpc=$((PORT + 1)) -s3.port.iceberg=0 -s3.iam=false \
    -master.port=$((PORT + 2)) -master.port.grpc=$((PORT + 3)) -master.peers=none -master.telemetry=false \
    -volume.port=$((PORT + 4)) -volume.port.grpc=$((PORT + 5)) -volume.preStopSeconds=0 \
    -filer.port=$((PORT + 6)) -filer.port.grpc=$((PORT + 7)) \
    -master.volumeSizeLimitMB=1024 -volume.max=0 -volume.minFreeSpace=100MiB
