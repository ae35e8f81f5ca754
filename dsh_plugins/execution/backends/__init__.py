"""Each backend has two functions: `confinement` enforces a view, and `gaps` says what it cannot."""
