"""Neural network classifiers. They need the extra `networks`.

The modules at this level are shared by all networks, and import none of the subpackages. `novelty`
builds on them, `prediction` on `novelty`, and the methods `cnn` and `protopnet` on all of these.
"""
