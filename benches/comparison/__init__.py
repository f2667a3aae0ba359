"""Times allhands beside its peers by the method in docs/performance.md."""
