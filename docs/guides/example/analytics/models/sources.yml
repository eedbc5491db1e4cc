sources:
  - name: files
    schema: raw_data
    tables:
      - name: payments
