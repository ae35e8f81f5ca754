"""Records what each turn does to the files of its workspace, and takes it back.

While a turn runs, `watch` decides when to scan and `turn` holds the state:

    listing, baseline   find the paths to look at, with git's help where there is a repository
    scan, packs         copy the files that git does not hold
    comparison          turns the differences between two scans into a record for the `journal`
    authors, calls      tell the agent's changes from those of the user and of other runs

Afterwards, only the journal and the packs are needed:

    diffs               shows the records as changed files
    plan, only_copies   decide which paths may go back, given the `present` state of each
    rewind, restore     change the files, in a way that can be taken up after a crash (`pending`)
    applying            does the same for one file, or for changes that were made elsewhere
"""
