executor: sweeppack
# Not a `config:` block, which `--config manifest=FILE` would replace.
configfile: backend.yaml
# The manifest's max_count is what limits jobs at once.
jobs: unlimited
keep-going: true
# sweeppack takes its own lock, which a killed run does not leave behind.
nolock: true
scheduler: greedy
force-use-threads: true
quiet: [rules, progress, host]
