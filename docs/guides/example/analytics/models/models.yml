models:
  - name: stg_payments
    description: One row for each payment.
    columns:
      - name: payment_id
        data_tests: [unique, not_null]
      - name: amount
        data_tests: [not_null]
  - name: daily_revenue
    description: One row for each day with a payment.
    columns:
      - name: paid_on
        data_tests: [unique]
