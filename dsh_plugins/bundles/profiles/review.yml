summary: Review a branch or the uncommitted changes
bundles: [base, review]
