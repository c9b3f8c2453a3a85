inherit_from: ../.rubocop.yml

# Scenarios carry the code of the apps that they start.
Layout/LineLength:
  Max: 160

Metrics/BlockLength:
  Enabled: false

Metrics/ParameterLists:
  CountKeywordArgs: false

Metrics/ModuleLength:
  Max: 120

Style/NumberedParametersLimit:
  Max: 2

Style/OneClassPerFile:
  Enabled: false
