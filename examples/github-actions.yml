# Copy to .github/workflows/sweeps.yml, and set the repository variable SWEEPPACK_SOURCE to
# where you install sweeppack from, such as git+https://<host>/<path>/sweeppack@<commit>.
name: sweeps
on: [push, pull_request]
permissions:
  contents: read
jobs:
  validate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "$SOURCE"
        env:
          SOURCE: ${{ vars.SWEEPPACK_SOURCE }}
      - run: sweeppack validate sweep.yaml
      - name: Show the plan on the run's page
        run: sweeppack plan sweep.yaml | sed 's/^/    /' >> "$GITHUB_STEP_SUMMARY"
        shell: bash
