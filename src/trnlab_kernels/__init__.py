"""NKI kernels for AWS Trainium."""
