"""A git repository whose sweeps go to a store, with results that are made up."""

from tests.gate.results import code_of
from tests.tracking.stores import provenance
from tests.vcs.repositories import Repository
from trnlab import settings, vcs
from trnlab.gate import Gate
from trnlab.gate.records import Grants
from trnlab.sweeps import accepting, record_files
from trnlab.sweeps.overview import publish
from trnlab.sweeps.stored import open_store


def refuse(problem):
    raise AssertionError(problem)


class Team:
    """The repository must be the current folder."""

    def __init__(self, folder, uri, experiment="trnlab"):
        self.repo, self.uri, self.commits = Repository.create(folder), uri, []
        self.repo.write({"pyproject.toml": f'[tool.trnlab]\nexperiment = "{experiment}"\n', ".gitignore": "mlruns"})

    @property
    def store(self):
        return open_store(self.uri)

    def commit(self, results):
        self.commits.append(self.repo.commit({"kernel.py": f"# {len(self.commits)}"}))
        self.sweep(results)
        return self.commits[-1]

    def sweep(self, results):
        root, store = self.repo.root, self.store
        checkout = vcs.describe(root)
        facts = {name: getattr(checkout, name) for name in ("commit", "branch", "commit_time", "author_time")}
        facts |= {"code": (code := code_of(root, checkout)), "dirty": code.dirty}
        with store.start_sweep(provenance(origin=store.connection.repository.origin, **facts)) as sweep:
            gate = Gate(
                sweep.current, sweep.history(), vcs.lineage(root), grants=Grants(record_files.in_checkout(root))
            )
            self.judged = [sweep.log(gate.judge(each)) for each in results]
            sweep.finish()
        self.publish()
        return sweep.run_id

    def publish(self):
        return publish(self.store, settings.load(), refuse)

    def accept(self, run, by, reason, *keywords, token=None):
        accepting.accept(run, reason=reason, by=by, keywords=keywords, token=token, tracking_uri=self.uri, say=refuse)

    def names(self, *conditions):
        return sorted(run.info.run_name.rpartition(" ")[0] for run in self.store.connection.cases(*conditions))

    def listed(self, state="open"):
        return self.names(f"tags.regression = '{state}'")
