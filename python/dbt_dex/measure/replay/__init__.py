"""An incremental model, fed its parents in batches in scratch space, beside its full build."""
