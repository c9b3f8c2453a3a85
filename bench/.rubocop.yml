inherit_from: ../spec/.rubocop.yml
