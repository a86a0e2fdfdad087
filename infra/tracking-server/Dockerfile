FROM python:3.12-slim
COPY requirements.txt /tmp/
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt && useradd --create-home mlflow
USER mlflow
WORKDIR /home/mlflow
