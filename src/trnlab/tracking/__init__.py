"""The MLflow store; no other package imports MLflow."""
