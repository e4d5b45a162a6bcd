paths:
  .github/workflows/*.yml:
    ignore:
      # GitHub documents these two properties of the job context; actionlint 1.7.12 doesn't know them.
      - 'property "workflow_(repository|sha)" is not defined in object type \{check_run_id'
