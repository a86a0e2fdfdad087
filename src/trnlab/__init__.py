"""A reproducible CI and benchmark lab for AWS Trainium (NKI) kernels."""
