summary: Turn a repository's history into tasks for batch and compare
bundles: [base, tasks]
