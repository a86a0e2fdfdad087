"""Wait for the storage to come up, and create the named bucket if it is missing."""

import os
import sys

import boto3
from botocore.config import Config


def create_bucket(name: str) -> None:
    patient = Config(retries={"mode": "standard", "max_attempts": 15})  # backs off for some minutes in all
    storage = boto3.client("s3", endpoint_url=os.environ["MLFLOW_S3_ENDPOINT_URL"], config=patient)
    if name not in {bucket["Name"] for bucket in storage.list_buckets()["Buckets"]}:
        storage.create_bucket(Bucket=name)


if __name__ == "__main__":
    create_bucket(sys.argv[1])
