"""Column-level lineage as a document, and the PII that it carries."""
