version: 2

models:
  - name: dex_measurements
    description: Every record of one measurement, as text. Read the other dex tables instead.

  - name: dex_objects
    description: One row for each table or view.
    columns:
      - {name: object_id, description: "Database, schema and name."}
      - {name: node, description: "The dbt unique id, or null if dbt does not manage it."}
      - {name: kind, description: "Table, view or the like."}
      - {name: row_count, description: Null if unknown.}
      - {name: row_count_exact, description: False for the catalog's estimate.}
      - {name: column_count, description: The number of columns.}
      - {name: grain, description: The columns that tell rows apart.}
      - {name: grain_source, description: Proven or declared.}
      - {name: profiled_at, description: "When it was measured, in UTC."}

  - name: dex_columns
    description: One row for each column.
    columns:
      - {name: object_id, description: Its row in dex_objects.}
      - {name: column_name, description: As the warehouse spells it.}
      - {name: data_type, description: As the catalog gives it.}
      - {name: null_fraction, description: The share of rows in which it is null.}
      - {name: distinct_count, description: Null if unknown.}
      - {name: distinct_exact, description: False for an estimate.}
      - {name: pii_category, description: The kind of personal data that it may hold.}
      - {name: pii_confidence, description: From 0 to 1.}
      - {name: pii_waiver, description: The reason that clears the flag.}

  - name: dex_keys
    description: One row for each key that was considered.
    columns:
      - {name: object_id, description: Its row in dex_objects.}
      - {name: key_columns, description: The columns of the key.}
      - {name: is_proven, description: Whether an exact count shows it to be a key.}
      - {name: is_grain, description: Whether it is the object's grain.}
      - {name: reason, description: Why it was reported or set aside.}

  - name: dex_joins
    description: One row for each declared or inferred join. Empty without the Python layer.
    columns:
      - {name: child_id, description: The object that refers.}
      - {name: child_columns, description: Its columns in the join.}
      - {name: parent_id, description: The object that is referred to.}
      - {name: parent_columns, description: Its columns in the join.}
      - {name: kind, description: Declared or inferred.}
      - {name: confidence, description: From 0 to 1.}
      - {name: orphan_count, description: Child rows with no parent. Null if not measured.}
      - {name: orphan_fraction, description: Their share of the child rows that have a key.}

  - name: dex_findings
    description: One row for each finding, waived ones too.
    columns:
      - {name: rule_name, description: The rule's stable name.}
      - {name: severity, description: "Error, warn or info."}
      - {name: node, description: "The dbt unique id, or else the object id."}
      - {name: column_name, description: "The column, if it is about one."}
      - {name: message, description: What is wrong.}
      - {name: fix, description: What to do.}
      - {name: is_exact, description: False if it rests on an estimate.}
      - name: waiver
        description: The reason that waives it.
        data_tests:
          - not_null:
              name: dex_no_unwaived_errors
              config: {where: "severity = 'error' and is_new", severity: error}
          - not_null:
              name: dex_no_unwaived_warnings
              config: {where: "severity = 'warn' and is_new", severity: warn}
      - {name: is_new, description: False for a finding that `check --accept` has accepted.}

  - name: dex_mutants
    description: One row for each mutant of each model's last stored mutation run.
    columns:
      - {name: node, description: The mutated model.}
      - {name: mutant_id, description: Stable across unrelated edits.}
      - {name: operator_name, description: The kind of defect.}
      - {name: description, description: The defect in words.}
      - {name: line_number, description: "Its line in the model's file, if known."}
      - {name: status, description: "Killed, survived, rejected or timeout."}
      - {name: killed_by, description: The tests that fail on it.}
      - {name: equivalence, description: Whether today's rows show a survivor.}
      - {name: measured_at, description: "When the run was made, in UTC."}
