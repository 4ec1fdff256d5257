"""What is known across the DAG: keys, joins, lineage and PII. Commands share it."""
