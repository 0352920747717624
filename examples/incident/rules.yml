groups:
  - name: shop
    rules:
      - alert: ManyErrors
        expr: error_ratio > 0.05
