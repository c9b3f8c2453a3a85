AllCops:
  TargetRubyVersion: 3.2
  NewCops: enable
  SuggestExtensions: false
  Exclude: [".toolchain/**/*", "target/**/*", "tmp/**/*", "pkg/**/*"]

Style/StringLiterals:
  EnforcedStyle: double_quotes

Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes

Layout/LineLength:
  AllowURI: false
  AllowQualifiedName: false

Metrics/AbcSize:
  Max: 30

Metrics/CyclomaticComplexity:
  Max: 12

Metrics/PerceivedComplexity:
  Max: 12

Metrics/MethodLength:
  Max: 16

# Comments say why, where there is a reason to give.
Style/Documentation:
  Enabled: false

# Commands whose result says whether they did anything keep their verbs.
Naming/PredicateMethod:
  Enabled: false
