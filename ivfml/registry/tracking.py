"""Copies the record into MLflow. Every step can be repeated, so a copy that was cut short is simply made again."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import URL, create_engine

from ivfml.environment import offline
from ivfml.registry.entries import Action, Standing, Version
from ivfml.training.report import TrainingReport

# MLflow decides whether to send telemetry when it is imported.
with offline():
    from mlflow import MlflowClient
    from mlflow.entities import Run, RunInfo, ViewType
    from mlflow.entities.model_registry import ModelVersion
    from mlflow.exceptions import MlflowException
    from mlflow.store.artifact.artifact_repo import ArtifactRepository
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
    from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
    from mlflow.store.db.utils import _initialize_tables

    from ivfml.registry import artifacts, pyfunc, run_contents, wheels

FINGERPRINT = "ivfml.fingerprint"
MODEL = "model"


def create_database(path: Path) -> None:
    """Built under another name, because MLflow cannot open a database whose migrations were cut short."""
    unfinished = path.with_name(f"{path.name}.new")
    for leftover in path.parent.glob(f"{unfinished.name}*"):
        leftover.unlink()
    engine = create_engine(URL.create("sqlite", database=str(unfinished)))
    _initialize_tables(engine)
    engine.dispose()
    unfinished.replace(path)


@contextmanager
def quiet() -> Iterator[None]:
    """Only for a block, since a user's notebook may use MLflow too."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ("mlflow", "alembic"))}
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


class Tracker:
    def __init__(self, uri: str) -> None:
        self.client = MlflowClient(uri, uri)
        self._embedded = uri.startswith("sqlite:")

    def versions(self, name: str) -> list[ModelVersion]:
        found: list[ModelVersion] = []
        token = None
        while True:
            page = self.client.search_model_versions(f"name = '{name}'", page_token=token)
            found += page
            if not (token := page.token):
                return found

    def numbers(self, name: str) -> dict[str, str]:
        """MLflow's number for each version, by fingerprint. It is ours too, unless someone registered by hand."""
        return {each.tags[FINGERPRINT]: str(each.version) for each in self.versions(name) if FINGERPRINT in each.tags}

    def model(self, name: str, number: str) -> str | None:
        """The JSON that MLflow would load for this version; None if the file is gone."""
        files = self._model_files(name, number)
        if f"data/{pyfunc.MODEL_FILE}" not in {file.path for file in files.list_artifacts("data")}:
            return None
        with TemporaryDirectory() as scratch:
            return Path(files.download_artifacts(f"data/{pyfunc.MODEL_FILE}", scratch)).read_text(encoding="utf-8")

    def is_current(self, name: str, number: str, version: Version) -> bool:
        """False if its run or its model is gone or changed, or it carries the code of another release."""
        run = self._run(name, version)
        carried = {file.path for file in self._model_files(name, number).list_artifacts(wheels.FOLDER)}
        return (
            bool(run and run.info.lifecycle_stage == "active")
            and all(wheel.path.rpartition("/")[0] in carried for wheel in wheels.wheels_for(version.result.family))
            and self.model(name, number) == version.model
        )

    def register(self, name: str, version: Version, documents: Mapping[str, bytes]) -> str:
        """Log a run and then register it, so that a version never points at missing files."""
        run, result = self._log(name, version, documents), version.result
        try:
            self.client.create_registered_model(name, {"clinic": result.clinic, "family": result.family})
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        return str(
            self.client.create_model_version(name, f"{run.artifact_uri}/{MODEL}", run.run_id, _tags(version)).version
        )

    def renew(self, name: str, number: str, version: Version, documents: Mapping[str, bytes]) -> None:
        """Log a registered version again. MLflow cannot point it at a new run, so its files go back where they were."""
        run = self._log(name, version, documents)
        if run.run_id != self.client.get_model_version(name, number).run_id:
            with _saved(version) as folder:
                self._model_files(name, number).log_artifacts(str(folder / MODEL))
            self._share_wheels(self._model_files(name, number))
            self.client.set_model_version_tag(name, number, "ivfml.run_id", run.run_id)

    def describe(self, standing: Standing, version: int, number: str) -> None:
        """Show on a version what was last decided about it, and any override."""
        last = standing.last(*Action, version=version)
        assert last
        self.client.set_model_version_tag(standing.name, number, "ivfml.decision", f"{last.action}: {last.reason}")
        if override := standing.override(version):
            self.client.set_model_version_tag(standing.name, number, "ivfml.override", override)

    def aliases(self, name: str) -> dict[str, str]:
        return {alias: str(number) for alias, number in self.client.get_registered_model(name).aliases.items()}

    def point(self, name: str, wanted: Mapping[str, str | None]) -> None:
        present = self.aliases(name)
        for alias, number in wanted.items():
            if number is None and alias in present:
                self.client.delete_registered_model_alias(name, alias)
            elif number is not None and present.get(alias) != number:
                self.client.set_registered_model_alias(name, alias, number)

    def _run(self, name: str, version: Version) -> Run | None:
        experiment = self.client.get_experiment_by_name(name)
        wanted = f"tags.`{FINGERPRINT}` = '{version.fingerprint}'"
        return (
            next(iter(self.client.search_runs([experiment.experiment_id], wanted, ViewType.ALL)), None)
            if experiment
            else None
        )

    def _log(self, name: str, version: Version, documents: Mapping[str, bytes]) -> RunInfo:
        experiment, report = self._experiment(name), TrainingReport.model_validate_json(version.report)
        run = self._run(name, version) or self.client.create_run(
            experiment, run_contents.moment(version), _tags(version), f"{name} v{version.result.version}"
        )
        info: RunInfo = run.info
        if info.lifecycle_stage == "deleted":
            self.client.restore_run(info.run_id)
        self.client.log_batch(
            info.run_id,
            metrics=run_contents.metrics(version, report),
            params=[each for each in run_contents.params(version, report) if each.key not in run.data.params],
            tags=run_contents.tags(report),
        )
        self.client.log_inputs(info.run_id, run_contents.datasets(version, report))
        with _saved(version) as folder:
            for file, content in {**documents, **run_contents.tables(report)}.items():
                (folder / file).write_bytes(content)
            self._files(info.artifact_uri).log_artifacts(str(folder))
        self._share_wheels(self._files(f"{info.artifact_uri}/{MODEL}"))
        self.client.set_terminated(info.run_id)
        return info

    def _share_wheels(self, model: ArtifactRepository) -> None:
        """Only in a workspace's own folder. A team's store has no links, and pip needs each wheel beside its model."""
        if self._embedded and isinstance(model, LocalArtifactRepository):
            shared = self._files(f"{artifacts.ROOT}/{wheels.FOLDER}")
            assert isinstance(shared, LocalArtifactRepository)
            wheels.keep_once(Path(model.artifact_dir), Path(shared.artifact_dir))

    def _model_files(self, name: str, number: str) -> ArtifactRepository:
        return self._files(str(self.client.get_model_version(name, number).source))

    def _files(self, address: str) -> ArtifactRepository:
        """The client keeps these by run id alone, which a copy of a workspace shares with the original."""
        uri = self.client.tracking_uri
        return get_artifact_repository(address, uri, uri)

    def _experiment(self, name: str) -> str:
        if found := self.client.get_experiment_by_name(name):
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)
        return self.client.create_experiment(name, f"{artifacts.ROOT}/{name}" if self._embedded else None)


def _tags(version: Version) -> dict[str, str]:
    result = version.result
    return {
        FINGERPRINT: version.fingerprint,
        "ivfml.version": str(result.version),
        "ivfml.verdict": result.verdict.value,
        "ivfml.revision": result.lineage.revision,
    }


@contextmanager
def _saved(version: Version) -> Iterator[Path]:
    """A scratch folder that holds the version's model."""
    with TemporaryDirectory() as scratch:
        pyfunc.save(version.model, version.report, Path(scratch) / MODEL)
        yield Path(scratch)
