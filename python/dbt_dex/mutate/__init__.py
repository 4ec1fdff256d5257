"""Mutation testing: plant one defect at a time and see what complains."""
