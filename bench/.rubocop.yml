inherit_from: ../spec/.rubocop.yml

# A row is one script from set-up to report.
Metrics/AbcSize:
  Max: 40

Metrics/MethodLength:
  Max: 20

Metrics/ClassLength:
  Max: 120
