# Where the services are. With nothing set, all of them are embedded in this folder and there is nothing to start.
# Each setting can also come from the environment, as IVFML_WORKERS, IVFML_RECORD_URL and so on.
# This file is in git, so passwords stay in the environment: PGPASSWORD, MLFLOW_TRACKING_USERNAME,
# MLFLOW_TRACKING_PASSWORD, PREFECT_API_AUTH_STRING, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.

workers:       # local processes that fit models; one for each core, up to 8, if blank
record_url:    # postgresql+psycopg://ivfml@db.example.org/ivfml
mlflow_uri:    # https://mlflow.example.org
prefect_api:   # https://prefect.example.org/api
dask_address:  # tcp://dask.example.org:8786; its workers fetch exports from the DVC remote
