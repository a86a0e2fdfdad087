"""Scripts that run in the SDK's environments, where the lab is not installed and Python may be another version.

They import the SDK, NumPy and each other, never `trnlab`; `stage_tensors` loads two of its files that stand alone.
Their names start with `stage_` so that none hides a module of the user's.
A stage reads `job.json` from its working folder and writes `answer.json` there. On its way it notes in
`progress.json` what it is doing and what it has found, so that a crash or a hang loses neither.
"""
