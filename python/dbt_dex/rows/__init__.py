"""Row population: the join that loses or multiplies rows."""
