- id: mendd-rules
  name: mendd rules check
  description: Finds code that breaks the rules in rules/.
  entry: mendd rules check
  language: python
  types: [text]
  require_serial: true
  verbose: true  # or advice, which does not fail the hook, would not be shown
